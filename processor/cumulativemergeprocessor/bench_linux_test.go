package cumulativemergeprocessor

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// heapProgram allocates along as many paths, 20 frames deep, as it is told, and
// keeps it all, so that all four sample types have every stack. It writes one
// profile, allocates again on a tenth of the paths, and writes another.
const heapProgram = `package main
import ("os"; "runtime"; "runtime/pprof"; "strconv")
var functions [2000]func(uint64, int) *[64]byte
var kept []*[64]byte
func next(path uint64, depth int) func(uint64, int) *[64]byte { return functions[(path+1)*uint64(2*depth+1)*0x9e3779b97f4a7c15>>40%2000] }
func main() {
	runtime.MemProfileRate = 1
	paths, _ := strconv.Atoi(os.Args[1])
	kept = make([]*[64]byte, 0, 2*paths)
	for i, step := range []int{1, 10} {
		for path := 0; path < paths; path += step { kept = append(kept, functions[0](uint64(path), 17)) }
		runtime.GC()
		file, _ := os.Create(os.Args[2+i])
		pprof.Lookup("allocs").WriteTo(file, 0)
	}
}
`

func heapProfiles(b *testing.B, stacks int) (before, after []byte) {
	var source strings.Builder
	source.WriteString(heapProgram)
	for i := range 2000 {
		fmt.Fprintf(&source, "func init() { functions[%d] = function%[1]d }\n", i)
		fmt.Fprintf(&source, "func function%d(path uint64, depth int) *[64]byte { if depth == 0 { return new([64]byte) }; return next(path, depth)(path, depth-1) }\n", i)
	}
	dir := b.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	require.NoError(b, os.WriteFile(in("main.go"), []byte(source.String()), 0o600))
	testbed.Run(b, "go", "run", in("main.go"), strconv.Itoa(stacks), in("before"), in("after"))
	before, err := os.ReadFile(in("before"))
	require.NoError(b, err)
	after, err = os.ReadFile(in("after"))
	require.NoError(b, err)
	return before, after
}

// cpuOf is the CPU time of the whole process, so it includes garbage collection.
func cpuOf(b *testing.B, work func()) time.Duration {
	now := func() time.Duration {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	began := now()
	work()
	return now() - began
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties sync.Pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// scraped is what pprof_scrape makes of a heap profile.
func scraped(b *testing.B, data []byte) pprofile.Profiles {
	pd := decode(b, data, otlpprofile.KeyName, "heap")
	mark := otlpprofile.Tables{ProfilesDictionary: pd.Dictionary()}.EnsureAttribute(otlpprofile.KeyTemporality, otlpprofile.Cumulative)
	for i := range 2 {
		pd.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles().At(i).AttributeIndices().Append(mark)
	}
	return pd
}

func BenchmarkHeapDelta(b *testing.B) {
	for _, stacks := range []int{10_000, 100_000} {
		b.Run(strconv.Itoa(stacks), func(b *testing.B) {
			before, after := heapProfiles(b, stacks)
			parse := func(data []byte) *profile.Profile {
				p, err := profile.ParseData(data)
				require.NoError(b, err)
				return p
			}
			samples := len(parse(after).Sample)
			require.GreaterOrEqual(b, samples, stacks)
			var pprof, processor, whole time.Duration
			var state int64
			for b.Loop() {
				// As in a running agent, the previous profile is parsed already.
				previous := parse(before)
				pprof += cpuOf(b, func() {
					require.NoError(b, previous.ScaleN([]float64{-1, -1, 0, 0}))
					merged, err := profile.Merge([]*profile.Profile{parse(after), previous})
					require.NoError(b, err)
					require.NoError(b, merged.Write(io.Discard))
				})

				h := start(b)
				empty := liveHeap()
				require.NoError(b, h.try(scraped(b, before)))
				h.take()
				whole += cpuOf(b, func() { require.NoError(b, h.try(scraped(b, after))) })
				require.InDelta(b, stacks/10, firstProfile(h.take()[0]).Samples().Len(), 500)
				state = liveHeap() - empty

				h = start(b)
				require.NoError(b, h.try(scraped(b, before)))
				h.take()
				decoded := scraped(b, after)
				processor += cpuOf(b, func() { require.NoError(b, h.try(decoded)) })
				h.take()
			}
			each := func(d time.Duration) float64 { return d.Seconds() * 1000 / float64(b.N) }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(each(pprof), "pprof-ms")
			b.ReportMetric(each(processor), "processor-ms")
			b.ReportMetric(each(whole), "whole-ms")
			b.ReportMetric(float64(pprof)/float64(processor), "pprof/processor")
			b.ReportMetric(float64(pprof)/float64(whole), "pprof/whole")
			b.ReportMetric(float64(state)/float64(samples), "state-B/stack")
		})
	}
}
