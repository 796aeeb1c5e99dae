package pyroscopeexporter

import (
	"slices"
	"time"

	"github.com/google/pprof/profile"
	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/pprofseries"
)

// maxShift is under the shortest collection interval, so that no profile moves onto the next one.
const maxShift = 500 * time.Millisecond

func (*backend) Observe(pprofile.Profiles) {}

// Adapt names the sample types, and removes negative values. Pyroscope would drop their samples whole, and in silence.
func (*backend) Adapt(s *pprofseries.Series, lost func(pprofseries.Loss, int)) []*pprofseries.Series {
	for _, t := range s.Profile.SampleType {
		t.Type = typeName(s, t)
	}
	negative := 0
	for _, sample := range s.Profile.Sample {
		for i, value := range sample.Value {
			if value < 0 {
				sample.Value[i] = 0
				negative++
			}
		}
	}
	if negative > 0 {
		lost(pprofseries.Negative, negative)
	}
	return []*pprofseries.Series{s}
}

// typeName keeps levels and changes apart. Pyroscope stores no temporality, and sums
// or averages as a query asks, so a sample type's name is all that a reader can go by.
func typeName(s *pprofseries.Series, t *profile.ValueType) string {
	isSummed := t.Type == "cpu" || s.Name == "process_cpu" || slices.Contains(otlpprofile.GoCumulativeTypes(), otlpprofile.ValueType{Type: t.Type, Unit: t.Unit})
	switch {
	case s.Gauge && s.Name == "memory" && (t.Type == "objects" || t.Type == "space"):
		return "inuse_" + t.Type // as Pyroscope's own client for Node.js names them
	case s.Gauge && isSummed:
		return "gauge_" + t.Type
	case !s.Gauge && otlpprofile.IsGaugeType(t.Type):
		return "delta_" + t.Type
	}
	return t.Type
}

// PartTime gives each part a time of its own, since Pyroscope takes profiles of one series and
// one time for replicas, and keeps only one. Its v1 storage compares milliseconds. A producer can
// also split a profile, over messages; those parts are moved by their ids, the same on every retry.
func (*backend) PartTime(s *pprofseries.Series, index int) int64 {
	shift := time.Duration(index) * time.Millisecond
	if !s.Gauge {
		shift += time.Duration(xxh3.HashSeed(s.IDs, uint64(len(s.Profile.Sample))) % uint64(maxShift))
	}
	return s.Profile.TimeNanos + int64(shift)
}

// Encode returns a push.v1.PushRequest.
func (*backend) Encode(s *pprofseries.Series, gzipped []byte) []byte {
	const (
		requestSeries               = 1
		seriesLabels, seriesSamples = 1, 2
		labelName, labelValue       = 1, 2
		sampleProfile               = 1
	)
	// Without this label, the v1 storage would subtract one delta of allocations from the next.
	noSubtraction := remotewrite.Message{}.Text(labelName, "__delta__").Text(labelValue, "false")
	series := remotewrite.Message{}.Bytes(seriesLabels, noSubtraction).Labels(seriesLabels, s).
		Bytes(seriesSamples, remotewrite.Message{}.Bytes(sampleProfile, gzipped))
	return remotewrite.Message{}.Bytes(requestSeries, series)
}
