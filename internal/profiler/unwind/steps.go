//go:build linux

package unwind

import (
	"slices"
	"sort"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/filecache"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

// fileSteps is the steps of those functions of a file that have been sampled.
type fileSteps struct {
	source *source
	// starts are the spans' starts, in order, kept apart so that a search touches little memory.
	starts []uint64
	spans  []*span
	bytes  int
}

func (f *fileSteps) Bytes() int { return f.source.bytes() + f.bytes }

func (f *fileSteps) find(address uint64) *step {
	i := sort.Search(len(f.starts), func(i int) bool { return f.starts[i] > address })
	if i == 0 || address >= f.spans[i-1].end {
		return nil
	}
	return f.spans[i-1].find(address)
}

func (s *span) find(address uint64) *step {
	return s.rows[sort.Search(len(s.rows), func(i int) bool { return s.rows[i].start > address })-1].step
}

// insert adds the part of a span around an address that no other span covers.
func (f *fileSteps) insert(s *span, address uint64) {
	const spanBytes, rowBytes = 80, 16
	i := sort.Search(len(f.starts), func(i int) bool { return f.starts[i] > address })
	if s.start = s.rows[0].start; i > 0 {
		s.start = max(s.start, f.spans[i-1].end)
	}
	if i < len(f.starts) {
		s.end = min(s.end, f.starts[i])
	}
	f.starts, f.spans = slices.Insert(f.starts, i, s.start), slices.Insert(f.spans, i, s)
	f.bytes += spanBytes + rowBytes*cap(s.rows)
}

// steps finds the step at any address of any file.
type steps struct {
	machine *machine
	cache   *filecache.Cache
	guard   *guard.Guard
}

// at returns nil if the file cannot be read just now.
func (ss *steps) at(file *objfile.File, offset uint64, inCall bool) *step {
	code := file.CodeAt(offset)
	if code == nil {
		return framePointerStep
	}
	address, key := offset-code.Offset+code.Address, filecache.Key{File: file.ID, Kind: "steps"}
	known, _ := ss.cache.Get(key).(*fileSteps)
	if known != nil {
		if found := known.find(address); found != nil {
			return found
		}
	}
	return ss.read(file, key, known, site{address, inCall})
}

func (ss *steps) read(file *objfile.File, key filecache.Key, known *fileSteps, at site) *step {
	type result struct {
		source *source
		span   *span
	}
	var had *source
	if known != nil {
		if known.Bytes() > ss.cache.Limit()*7/8 {
			known = &fileSteps{source: known.source.anew()}
		}
		had = known.source
	}
	r, err := guard.Call(ss.guard, file.Resource, objfile.CallTimeout, func() (r result, err error) {
		if r.source = had; had == nil {
			if r.source, err = newSource(ss.machine, file, ss.cache.Limit()); err != nil {
				return r, err
			}
		}
		r.span, err = r.source.read(file.ELF, at)
		return r, err
	}, func(late result) {
		if had == nil { // the next try need not start over
			ss.cache.Put(key, &fileSteps{source: late.source})
		}
	})
	if err != nil {
		return nil
	}
	if known == nil {
		known = &fileSteps{source: r.source}
	}
	known.insert(r.span, at.address)
	ss.cache.Put(key, known)
	return r.span.find(at.address)
}
