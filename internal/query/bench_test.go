package query

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/store"
	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

var (
	span     = flag.Duration("span", 15*time.Minute, "how much time the store of BenchmarkQuery holds")
	benchDir = flag.String("store", "", "keep the store of BenchmarkQuery in this directory, and use it again")
)

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// fill stores 200 targets, one message per interval, up to end.
func fill(b *testing.B, dir string, end time.Time) {
	clock := end.Add(-*span)
	s, err := store.Open(dir, store.Options{Now: func() time.Time { return clock }})
	require.NoError(b, err)
	if len(s.Holdings()) == 0 {
		for fleet := storetest.NewFleet(1); clock.Before(end); clock = clock.Add(storetest.Interval) {
			_, err := s.Append(b.Context(), fleet.Message(clock, 0, 200))
			require.NoError(b, err)
		}
	}
	require.NoError(b, s.Close())
}

// BenchmarkQuery times opening a store, and queries up to the last byte of their answer.
func BenchmarkQuery(b *testing.B) {
	dir := cmp.Or(*benchDir, b.TempDir())
	fill(b, dir, now)
	b.Run("open", func(b *testing.B) {
		var size, profiles int64
		for b.Loop() {
			s, err := store.Open(dir, store.Options{})
			require.NoError(b, err)
			size, profiles = s.Size(), s.Holdings()[0].Profiles
			require.NoError(b, s.Close())
		}
		files, err := filepath.Glob(filepath.Join(dir, "*.pb.gz"))
		require.NoError(b, err)
		b.ReportMetric(float64(len(files)), "files")
		b.ReportMetric(float64(size)/float64(profiles*storetest.SamplesPerProfile), "disk-B/sample")
	})

	s, err := store.Open(dir, store.Options{})
	require.NoError(b, err)
	defer s.Close()
	for _, test := range []struct{ name, query string }{
		{"one_service_last_hour", "service.name=service-7&from=-1h"},
		{"one_service_whole_span", fmt.Sprint("service.name=service-7&from=-", *span)},
		{"everything_last_15m", ""},
		{"everything_whole_span", fmt.Sprint("from=-", *span)},
	} {
		b.Run(test.name, func(b *testing.B) {
			q, err := Parse(test.query, now)
			require.NoError(b, err)
			var result Result
			var p *profile.Profile
			heap := liveHeap()
			for b.Loop() {
				result, err = Run(b.Context(), s, q, 256<<20)
				require.NoError(b, err)
				p = result.Pprof()
				require.NoError(b, write(io.Discard, p))
			}
			b.ReportMetric(liveHeap()-heap, "result-MiB")
			b.ReportMetric(float64(len(p.Sample)), "rows")
			if result.Truncated {
				b.Log(result.Notes)
			}
		})
	}
}
