//go:build linux && (amd64 || arm64)

package language

import (
	"errors"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/filecache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

// maxKnownMappings bounds the memo of which programs each mapping holds.
const maxKnownMappings = 4096

// programs is nil for most code.
type programs []Program

// Bytes is what the largest takes, with its place in the cache.
func (p programs) Bytes() int { return 192 + 512*len(p) }

// Set applies its languages to stacks. It is not safe for concurrent use.
type Set struct {
	languages []Language
	cache     *filecache.Cache
	guard     *guard.Guard

	known map[*process.Mapping]programs
	read  []Program
	stack Stack
}

// NewSet reads files through the guard, and keeps what it finds in the cache.
func NewSet(languages []Language, cache *filecache.Cache, g *guard.Guard) *Set {
	return &Set{languages: languages, cache: cache, guard: g, known: map[*process.Mapping]programs{}, stack: Stack{Dropped: map[Drop]uint64{}}}
}

// Extend adds to a stack that has just been walked into a table. The result is valid until the next call.
func (set *Set) Extend(sample *bpf.Sample, walked *unwind.Stack, table *aggregate.Table) *Stack {
	s := &set.stack
	s.Stack, s.Sample, s.Table, s.Labels, s.Notes = walked, sample, table, nil, s.Notes[:0]
	set.read = set.read[:0]
	for _, code := range walked.Code {
		found, known := set.known[code.Mapping]
		if !known {
			found = set.recognize(code)
		}
		set.apply(found, code.Mapping)
	}
	// The kernel has read a runtime's state, though the native stack broke off before that runtime's code.
	// A program is mapped first and its libraries last, so both ends of the list are tried.
	if walked.End != unwind.Complete && len(walked.Native) > 0 && len(sample.Python)+len(sample.Labels) > 0 {
		mappings := walked.Process.Mappings()
		for i := range min(len(mappings), 128) {
			for _, m := range [...]*process.Mapping{mappings[i], mappings[len(mappings)-1-i]} {
				set.apply(set.known[m], m)
			}
		}
	}
	s.Merge()
	return s
}

func (set *Set) apply(found programs, m *process.Mapping) {
	for _, p := range found {
		if !slices.Contains(set.read, p) {
			set.read = append(set.read, p)
			p.Read(&set.stack, m)
		}
	}
}

func (set *Set) recognize(code unwind.Code) programs {
	ask := func() (found programs, err error) {
		for _, l := range set.languages {
			p, err := l.Recognize(code.Mapping.Source, code.File)
			if err != nil && !errors.Is(err, objfile.ErrMalformed) {
				return nil, err
			} else if p != nil {
				found = append(found, p)
			}
		}
		return found, nil
	}
	var found programs
	var err error
	if code.File == nil || len(set.languages) == 0 {
		found, err = ask()
	} else if key := (filecache.Key{File: code.File.ID, Kind: "languages"}); set.cache.Get(key) != nil {
		found, _ = set.cache.Get(key).(programs)
	} else if found, err = guard.Call(set.guard, code.File.Resource, objfile.CallTimeout, ask, func(late programs) { set.cache.Put(key, late) }); err == nil {
		set.cache.Put(key, found)
	}
	if len(set.known) >= maxKnownMappings {
		clear(set.known)
	}
	if !errors.Is(err, guard.ErrStuck) { // that may pass, and the guard makes asking again cheap
		set.known[code.Mapping] = found
	}
	return found
}

// EndInterval returns what was dropped in it, and the bytes that the languages hold.
func (set *Set) EndInterval() (dropped map[Drop]uint64, bytes int) {
	clear(set.known)
	for _, l := range set.languages {
		bytes += l.EndInterval()
	}
	dropped, set.stack.Dropped = set.stack.Dropped, map[Drop]uint64{}
	return dropped, bytes
}
