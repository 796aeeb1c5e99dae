package parca

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/pprofseries"
)

type message = remotewrite.Message

// WriteRawRequest returns a request with one profile. Requests laid end to end make one with them all.
func WriteRawRequest(s *pprofseries.Series, gzipped []byte) []byte {
	const (
		requestSeries               = 2
		seriesLabels, seriesSamples = 1, 2
		setLabels                   = 1
		sampleProfile               = 1
	)
	series := message{}.Bytes(seriesLabels, message{}.Labels(setLabels, s)).Bytes(seriesSamples, message{}.Bytes(sampleProfile, gzipped))
	return message{}.Bytes(requestSeries, series)
}

// WriteRaw sends a request, which Parca stores whole or not at all.
func WriteRaw(ctx context.Context, connection grpc.ClientConnInterface, request []byte) error {
	_, err := call(ctx, connection, "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw", request)
	return err
}

// IsTooLarge tells a message over gRPC's limit from a rate limit, which has the same code.
func IsTooLarge(err error) bool {
	return strings.Contains(status.Convert(err).Message(), "larger than max")
}

func call(ctx context.Context, connection grpc.ClientConnInterface, method string, request []byte) (answer []byte, err error) {
	err = connection.Invoke(ctx, method, request, &answer, grpc.ForceCodec(Codec{}))
	return answer, err
}

// Codec lets gRPC carry messages that are already encoded: it sends a []byte, and receives into a *[]byte.
type Codec struct{}

// Name implements encoding.Codec.
func (Codec) Name() string { return "proto" }

// Marshal implements encoding.Codec.
func (Codec) Marshal(v any) ([]byte, error) { return v.([]byte), nil }

// Unmarshal implements encoding.Codec.
func (Codec) Unmarshal(data []byte, v any) error {
	*v.(*[]byte) = append([]byte(nil), data...)
	return nil
}
