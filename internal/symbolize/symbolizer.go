package symbolize

import (
	"cmp"
	"errors"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/filecache"
	"github.com/otelcol-perf/otelcol-perf/internal/guard"
	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/pclntab"
)

// fileTimeout bounds naming one file's addresses. An index that takes longer
// is finished in the background, for the next interval.
const fileTimeout = 2 * time.Second

// Symbol is the function at an address. Its name is empty if none covers it.
type Symbol struct {
	Name string
	Go   bool
}

// Symbolizer names addresses through one cache, shared by all targets.
type Symbolizer struct {
	proc  string
	cache *filecache.Cache
	guard guard.Guard
}

// New returns a Symbolizer that reads the kernel's symbols from the given /proc.
func New(proc string, limits filecache.Limits) *Symbolizer {
	return &Symbolizer{proc: proc, cache: filecache.New(limits)}
}

// Trim drops what has not been used lately, and returns the cache's size in bytes.
func (s *Symbolizer) Trim() int { return s.cache.Trim(time.Now()) }

// File names virtual addresses in a file, fastest if they are in order. There
// is one Symbol for each, even with an error: what could be read is still used.
func (s *Symbolizer) File(file *objfile.File, addresses []uint64) ([]Symbol, error) {
	symbols, err := guard.Call(&s.guard, file.Resource, fileTimeout, func() ([]Symbol, error) {
		key := filecache.Key{File: file.ID, Kind: "functions"}
		index, cached := s.cache.Get(key).(*fileIndex)
		if !cached {
			index = indexFile(file)
		}
		symbols, err := index.lookup(file.ELF, addresses)
		// Checked last, so that it covers all that was read.
		if err := file.Verify(); err != nil {
			return nil, err
		}
		if !cached && index.permanent {
			s.cache.Put(key, index)
		}
		return symbols, cmp.Or(index.err, err)
	}, nil)
	if symbols == nil {
		symbols = make([]Symbol, len(addresses))
	}
	return symbols, err
}

type fileIndex struct {
	golang pclntab.Table
	native symtab
	err    error
	// permanent is false after a failure to read, which may pass.
	permanent bool
}

func (x *fileIndex) Bytes() int {
	const overhead = 512
	return overhead + x.golang.Bytes() + x.native.bytes()
}

func indexFile(file *objfile.File) *fileIndex {
	golang, goErr := pclntab.Read(file)
	native, nativeErr := readSymtab(file.ELF)
	lasting := func(err error) bool { return err == nil || errors.Is(err, objfile.ErrMalformed) }
	native.drop(golang.Covers) // what remains of a Go program is its C code
	return &fileIndex{golang: golang, native: native, err: errors.Join(goErr, nativeErr), permanent: lasting(goErr) && lasting(nativeErr)}
}

func (x *fileIndex) lookup(e *objfile.ELF, addresses []uint64) ([]Symbol, error) {
	symbols := make([]Symbol, len(addresses))
	var firstErr error
	var end uint64
	for i, address := range addresses {
		if i > 0 && symbols[i-1].Name != "" && addresses[i-1] <= address && address < end {
			symbols[i] = symbols[i-1]
			continue
		}
		symbol := &symbols[i]
		var err error
		if symbol.Go = x.golang.Covers(address); symbol.Go {
			var function pclntab.Function
			if function, err = x.golang.FunctionAt(e, address); err == nil {
				end = function.End
				symbol.Name, err = function.Name()
			}
		} else {
			symbol.Name, end, err = x.native.lookup(e, address)
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return symbols, firstErr
}
