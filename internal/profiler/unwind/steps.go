//go:build linux && (amd64 || arm64)

package unwind

import (
	"slices"
	"sort"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// fileSteps is the steps of those functions of a file that have been sampled.
type fileSteps struct {
	source *source
	// starts are the spans' starts, in order, kept apart so that a search touches little memory.
	starts []uint64
	spans  []*Span
	bytes  int
}

func (f *fileSteps) Bytes() int { return f.source.bytes() + f.bytes }

func (f *fileSteps) find(address uint64) Stepper {
	i := sort.Search(len(f.starts), func(i int) bool { return f.starts[i] > address })
	if i == 0 || address >= f.spans[i-1].End {
		return nil
	}
	return f.spans[i-1].find(address)
}

func (s *Span) find(address uint64) Stepper {
	return s.Rows[sort.Search(len(s.Rows), func(i int) bool { return s.Rows[i].Start > address })-1].Rule
}

// insert adds the part of a span around an address that no other span covers.
func (f *fileSteps) insert(s *Span, address uint64) {
	const spanBytes, rowBytes = 80, 32
	i := sort.Search(len(f.starts), func(i int) bool { return f.starts[i] > address })
	s.Start = s.Rows[0].Start
	if i > 0 {
		s.Start = max(s.Start, f.spans[i-1].End)
	}
	if i < len(f.starts) {
		s.End = min(s.End, f.starts[i])
	}
	f.starts, f.spans = slices.Insert(f.starts, i, s.Start), slices.Insert(f.spans, i, s)
	f.bytes += spanBytes + rowBytes*cap(s.Rows)
}

// steps finds the rule at any address of any file.
type steps struct {
	machine *machine
	cache   *cache.Cache
}

// limit is the most that one file's rules may take.
func (ss *steps) limit() int { return ss.cache.TenantLimit() / 4 }

// at returns nil if the file cannot be read just now.
func (ss *steps) at(f *fetch.Fetcher, file *objfile.File, opener RuleOpener, offset uint64, inCall bool) Stepper {
	code := file.CodeAt(offset)
	if code == nil {
		return framePointerStep
	}
	address, key := offset-code.Offset+code.Address, cache.Key{Part: cache.UnwindRules, File: file.ID, Kind: "native"}
	if opener != nil {
		key.Kind = "with a runtime's"
	}
	known, _ := ss.cache.Get(f.Tenant(), key).(*fileSteps)
	if known != nil {
		if found := known.find(address); found != nil {
			return found
		}
	}
	return ss.read(f, file, opener, key, known, site{address, inCall})
}

type spanKey struct {
	file    *objfile.File
	address uint64
}

func (ss *steps) read(f *fetch.Fetcher, file *objfile.File, opener RuleOpener, key cache.Key, known *fileSteps, at site) Stepper {
	type result struct {
		source *source
		span   *Span
	}
	var had *source
	if known != nil {
		had = known.source
	}
	tenant := f.Tenant()
	r, err := fetch.Get(f, fetch.Read[result]{
		Key: spanKey{file, at.address}, Resource: file.Resource, Timeout: objfile.CallTimeout,
		Do: func() (r result, err error) {
			r.source = had
			if had == nil {
				if r.source, err = newSource(ss.machine, file, opener, ss.limit()); err != nil {
					return r, err
				}
			}
			r.span, err = r.source.read(file.ELF, at)
			return r, err
		},
		Discard: func(late result) {
			if had == nil && ss.cache.Get(tenant, key) == nil { // the next try need not start over
				ss.cache.Put(tenant, key, &fileSteps{source: late.source})
			}
		},
	})
	if err != nil {
		return nil
	}
	if known == nil {
		known = &fileSteps{source: r.source}
	} else if known.Bytes() > ss.limit()*7/8 {
		known = &fileSteps{source: known.source.anew()}
	}
	known.insert(r.span, at.address)
	ss.cache.Put(tenant, key, known)
	return r.span.find(at.address)
}
