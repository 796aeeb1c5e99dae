package remotewrite

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/pprofseries"
)

const (
	invalid   pprofseries.Loss = "invalid"
	duplicate pprofseries.Loss = "duplicate"
	overShare pprofseries.Loss = "over_share"
)

// digest identifies one part of one series.
type digest = xxh3.Uint128

// ConsumeProfiles may fail after it has accepted part of a message. It passes over that part when the sender tries again.
func (w *writer) ConsumeProfiles(ctx context.Context, pd pprofile.Profiles) error {
	err := otlpprofile.Validate(pd)
	if err == nil {
		pd, err = otlpprofile.Resolve(pd)
	}
	if err != nil {
		w.lost(otlpprofile.Producer{}, invalid, pd.SampleCount())
		// The otlp receiver answers 400 only for this status; merely permanent is 500.
		return consumererror.NewPermanent(status.Error(codes.InvalidArgument, "invalid profiles: "+err.Error()))
	}
	w.Backend.Observe(pd)
	in := intake{writer: w}
	for series := range w.converter.Convert(pd) {
		// A request is one producer's, so that one that is refused costs no other.
		if series.Producer != in.producer {
			if err := in.flush(ctx); err != nil {
				return err
			}
			in.producer = series.Producer
		}
		for _, adapted := range w.Backend.Adapt(series, in.lose) {
			if err := in.addSeries(ctx, adapted); err != nil {
				return err
			}
		}
	}
	if err := in.flush(ctx); err != nil {
		return err
	}
	return in.err
}

// intake makes the requests of one message.
type intake struct {
	*writer
	plain, gzipped bytes.Buffer
	// The request that is being filled.
	producer      otlpprofile.Producer
	body          []byte
	samples, size int
	digests       []digest
	// err is for the sender, once the rest of the message has had its chance.
	err error
}

func (in *intake) lose(reason pprofseries.Loss, n int) { in.lost(in.producer, reason, n) }

func (in *intake) addSeries(ctx context.Context, s *pprofseries.Series) error {
	maxBytes, index := in.Config.Limits.SizeKiB<<10, 0
	identity := Message{}.Labels(1, s).Bytes(2, s.IDs)
	for part := range pprofseries.Split(s.Profile, in.Config.Limits.Samples, maxBytes, in.lose) {
		part.TimeNanos = in.Backend.PartTime(s, index)
		index++
		in.plain.Reset()
		if err := part.WriteUncompressed(&in.plain); err != nil {
			return consumererror.NewPermanent(err)
		}
		size := len(identity) + in.plain.Len()
		if !in.Atomic || in.size+size > maxBytes {
			if err := in.flush(ctx); err != nil {
				return err
			}
		}
		// The index tells apart two parts of one profile that happen to be alike.
		d := xxh3.Hash128Seed(in.plain.Bytes(), xxh3.HashSeed(identity, uint64(index)))
		if repeated, _ := in.accepted.ContainsOrAdd(d, struct{}{}); repeated {
			in.lose(duplicate, len(part.Sample))
			continue
		}
		in.body = append(in.body, in.Backend.Encode(s, in.compress())...)
		in.samples, in.size, in.digests = in.samples+len(part.Sample), in.size+size, append(in.digests, d)
	}
	return nil
}

var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func (in *intake) compress() []byte {
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	in.gzipped.Reset()
	compressor.Reset(&in.gzipped)
	_, _ = compressor.Write(in.plain.Bytes()) // A buffer takes everything.
	_ = compressor.Close()
	return in.gzipped.Bytes()
}

// flush offers the request to exporterhelper. It returns an error only if the rest of the message is not worth trying.
func (in *intake) flush(ctx context.Context) error {
	if len(in.body) == 0 {
		return nil
	}
	r, digests := &request{body: bytes.Clone(in.body), samples: in.samples}, in.digests
	in.body, in.samples, in.size, in.digests = in.body[:0], 0, 0, nil
	err := in.enqueue(ctx, r)
	if err == nil {
		return nil
	}
	for _, d := range digests {
		in.accepted.Remove(d)
	}
	permanent := consumererror.IsPermanent(err)
	if in.err == nil || !permanent { // Any reason to try again wins.
		in.err = err
	}
	// A full queue is offered the rest too, so that it counts all that it refuses.
	if permanent || errors.Is(err, exporterhelper.ErrQueueIsFull) {
		return nil
	}
	return err
}

func (in *intake) enqueue(ctx context.Context, r *request) error {
	if !in.shares.admit(in.producer, r) {
		in.lose(overShare, r.samples)
		return errOverShare
	}
	err := in.helper.ConsumeProfiles(context.WithValue(ctx, requestKey{}, r), pprofile.NewProfiles())
	if err != nil {
		in.shares.release(r)
	}
	return err
}
