package remotewrite

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"

	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/exporterhelper/xexporterhelper"
)

// requestOverhead is about what the queue keeps for a request, besides its body.
const requestOverhead = 256

// request is a finished request to a backend.
type request struct {
	body    []byte
	samples int
}

func (r *request) ItemsCount() int { return r.samples }
func (r *request) BytesSize() int  { return len(r.body) + requestOverhead }

// MergeSplit is never called, since Config.Check refuses batching.
func (*request) MergeSplit(context.Context, int, exporterhelper.RequestSizerType, xexporterhelper.Request) ([]xexporterhelper.Request, error) {
	return nil, errors.ErrUnsupported
}

// storedForm is a request in a persistent queue: a version, the number of samples, and the body.
type storedForm struct{}

const storedVersion = 1

var errStoredForm = errors.New("the persistent queue holds a request that is damaged, or from another version")

func (storedForm) Marshal(_ context.Context, queued xexporterhelper.Request) ([]byte, error) {
	r := queued.(*request)
	return append(binary.AppendUvarint([]byte{storedVersion}, uint64(r.samples)), r.body...), nil
}

func (storedForm) Unmarshal(data []byte) (context.Context, xexporterhelper.Request, error) {
	data, ok := bytes.CutPrefix(data, []byte{storedVersion})
	samples, size := binary.Uvarint(data)
	if !ok || size <= 0 || samples > math.MaxInt32 {
		return context.Background(), nil, errStoredForm
	}
	return context.Background(), &request{body: data[size:], samples: int(samples)}, nil
}
