//go:build linux

package symbolize

import (
	"debug/elf"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// BenchmarkNames times a file's first address, and then 1,000 that are new or
// known. They are spread evenly over its code, which is the worst case.
func BenchmarkNames(b *testing.B) {
	onDisk := func(b *testing.B, path string) *objfile.File {
		file, err := objfile.Open(path)
		if err != nil {
			testbed.Lacks(b, path)
		}
		b.Cleanup(func() { _ = file.Close() })
		return file
	}
	for _, c := range []struct {
		name string
		open func(b *testing.B) *objfile.File
	}{
		{"libc", func(b *testing.B) *objfile.File { file, _ := libc(b); return file }},
		{"c++", func(b *testing.B) *objfile.File { return onDisk(b, compile(b, "g++ -O2 -g testdata/shop.cc")) }},
		{"rust", func(b *testing.B) *objfile.File { return onDisk(b, compile(b, "rustc -O -g testdata/shop.rs")) }},
		{"go", func(b *testing.B) *objfile.File { return onDisk(b, testbed.GoWorkload(b)) }},
		{"chromium", func(b *testing.B) *objfile.File { return onDisk(b, "/usr/lib/chromium/chromium") }},
	} {
		b.Run(c.name, func(b *testing.B) { benchmarkFile(b, c.open(b)) })
	}
}

func benchmarkFile(b *testing.B, file *objfile.File) {
	const count = 1000
	text := file.Section(".text")
	addresses := make([]uint64, count)
	for i := range addresses {
		addresses[i] = text.Address + uint64(i)*(text.Size/count)
	}
	var s *Symbolizer
	name := func(addresses []uint64) {
		_, err := s.File(file, addresses)
		require.NoError(b, err)
	}
	b.Run("first", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			s = New("", cache.New(cache.Within(90<<20)))
			name(addresses[count/2:][:1])
		}
		b.ReportMetric(float64(s.cache.Trim(time.Now())[cache.Symbols]), "B-held")
	})
	s = New("", cache.New(cache.Within(90<<20)))
	name(addresses)
	for _, kind := range []string{"known", "new"} {
		b.Run(kind, func(b *testing.B) {
			held := s.cache.Trim(time.Now())[cache.Symbols]
			for b.Loop() {
				if kind == "new" {
					s.cache.Put(0, namesKey(file, false), newMemo())
				}
				name(addresses)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/address")
			b.ReportMetric(float64(held), "B-held")
		})
	}
}

// BenchmarkDebugDWARF is why debug/dwarf is not used: this is only its opening of libc.
func BenchmarkDebugDWARF(b *testing.B) {
	_, debug := libc(b)
	b.ReportAllocs()
	for b.Loop() {
		file, err := elf.Open(debug)
		require.NoError(b, err)
		_, err = file.DWARF()
		require.NoError(b, err)
		require.NoError(b, file.Close())
	}
}
