//go:build linux && (amd64 || arm64)

package language

import (
	"errors"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// maxKnownMappings bounds the memo of what each mapping holds.
const maxKnownMappings = 4096

// recognized is what the runtimes have made of one file.
type recognized struct {
	// programs is nil for most code.
	programs []program
	rules    unwind.RuleOpener
	// debugSlot is that of a dynamic executable, and zero in other files.
	debugSlot uint64
}

type program struct {
	Program
	// runtime is an index into the set's.
	runtime int
}

// Bytes is what the largest takes.
func (r *recognized) Bytes() int { return 192 + 512*len(r.programs) }

// recognizer asks the runtimes about each file once.
type recognizer struct {
	runtimes []Runtime
	cache    *cache.Cache
	known    map[*process.Mapping]*recognized
}

var unrecognized = &recognized{}

// of may leave a read pending.
func (r *recognizer) of(f *fetch.Fetcher, code unwind.Code) *recognized {
	if found := r.known[code.Mapping]; found != nil {
		return found
	}
	found, err := r.lookUp(f, code)
	if err != nil {
		found = unrecognized
	}
	if len(r.known) >= maxKnownMappings {
		clear(r.known)
	}
	// A file that could not be opened may yet be.
	if !fetch.Passing(err) && (code.File != nil || code.Mapping.Source.Inode == 0 || len(found.programs) > 0) {
		r.known[code.Mapping] = found
	}
	return found
}

type recognitionKey struct{ file *objfile.File }

func (r *recognizer) lookUp(f *fetch.Fetcher, code unwind.Code) (*recognized, error) {
	source, file := code.Mapping.Source, code.File
	if file == nil {
		return r.ask(source, nil)
	}
	tenant, key := f.Tenant(), cache.Key{Part: cache.Languages, File: file.ID, Kind: "programs"}
	if found, ok := r.cache.Get(tenant, key).(*recognized); ok {
		return found, nil
	}
	keep := func(found *recognized) { r.cache.Put(tenant, key, found) }
	found, err := fetch.Get(f, fetch.Read[*recognized]{
		Key: recognitionKey{file}, Resource: file.Resource, Timeout: objfile.CallTimeout,
		Do: func() (*recognized, error) { return r.ask(source, file) }, Discard: keep,
	})
	if err == nil {
		keep(found)
	}
	return found, err
}

func (r *recognizer) ask(source objfile.Source, file *objfile.File) (*recognized, error) {
	var found recognized
	for i, runtime := range r.runtimes {
		p, err := runtime.Recognize(source, file)
		if err != nil && !errors.Is(err, objfile.ErrMalformed) {
			return nil, err
		}
		if p == nil {
			continue
		}
		found.programs = append(found.programs, program{p, i})
		if rules, ok := p.(unwind.RuleOpener); ok {
			found.rules = rules
		}
	}
	if file != nil {
		found.debugSlot, _ = file.DebugSlot() // without it, each process is found on its own
	}
	return &found, nil
}
