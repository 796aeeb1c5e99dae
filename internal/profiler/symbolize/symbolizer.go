package symbolize

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// fileTimeout bounds naming one file's addresses. An index that takes longer
	// is finished in the background, for the next interval.
	fileTimeout = 2 * time.Second
	// patience bounds the wait for all the files of one device, so that many slow ones do not add up.
	patience = 5 * time.Second
	// MaxLines limits the functions at one address. Past it the innermost are left out.
	MaxLines = 64
)

// Symbol is what is known of an address. Callers share it, and may not change it.
type Symbol struct {
	// Lines run from the innermost inlined call outward. There are none if no function covers the address.
	Lines []Line
	Go    bool
}

// Line is a place in a function. Its number is zero if that is not known.
type Line struct {
	Function *Function
	Number   uint32
}

// Function has a Name. The rest is zero where it is not known.
type Function struct {
	Name string
	// SystemName is the mangled name, if Name was made from one.
	SystemName string
	File       string
	StartLine  uint32
}

// Downloads are debug files from elsewhere than the node.
type Downloads interface {
	// Has reports at once whether a build's debug file is at hand. If not, it may be later.
	Has(buildID string) bool
	// Open opens one that is at hand, for the caller to close.
	Open(buildID string) (*objfile.File, error)
}

// Symbolizer names addresses through one cache, shared by all targets.
type Symbolizer struct {
	// Downloads may be set before the first use.
	Downloads Downloads
	// ProgramSizes gives the sizes of BPF functions by address, which kallsyms does not. Without it none is named.
	ProgramSizes func() map[uint64]uint64

	proc  string
	cache *cache.Cache
	guard guard.Guard
}

// New returns a Symbolizer that reads the kernel's symbols from the given /proc.
func New(proc string, c *cache.Cache) *Symbolizer {
	return &Symbolizer{proc: proc, cache: c, guard: guard.Guard{Patience: patience}}
}

// File names virtual addresses in a file, fastest if they are in order. There
// is one Symbol for each, even with an error: what could be read is still used.
func (s *Symbolizer) File(file *objfile.File, addresses []uint64) ([]Symbol, error) {
	download := s.Downloads != nil && wantsDownload(file) && s.Downloads.Has(file.BuildIDs.GNU)
	key := namesKey(file, download)
	known, ok := s.cache.Get(0, key).(*memo)
	if !ok {
		known = newMemo()
	}
	symbols := make([]Symbol, len(addresses))
	missing, knownErr := known.recall(addresses, symbols)
	if len(missing) == 0 {
		return symbols, knownErr
	}

	wanted := make([]uint64, len(missing))
	for i, at := range missing {
		wanted[i] = addresses[at]
	}
	found, err := guard.Call(&s.guard, file.Resource, fileTimeout, func() ([]Symbol, error) {
		n := &naming{Symbolizer: s, file: file, debug: file.Debug, known: known}
		if download {
			downloaded, err := s.Downloads.Open(file.BuildIDs.GNU)
			if err == nil {
				defer downloaded.Close()
			}
			n.debug = downloaded
			n.note(err)
		}
		return n.name(key, wanted)
	}, nil)
	for i, symbol := range found {
		symbols[missing[i]] = symbol
	}
	return symbols, cmp.Or(err, knownErr)
}

// namesKey says whose debug files gave the names, since those may be one tenant's own.
func namesKey(file *objfile.File, download bool) cache.Key {
	key := cache.Key{Part: cache.Symbols, File: file.ID, Kind: "names"}
	switch {
	case download:
		key.Kind += " downloaded"
	case file.Debug != nil:
		key.Kind += fmt.Sprint(file.Debug.ID, idOf(file.Debug.Supplement))
	case file.Supplement != nil:
		key.Kind += fmt.Sprint(file.Supplement.ID)
	}
	return key
}

// wantsDownload leaves out Go programs, which carry their own names and lines.
func wantsDownload(file *objfile.File) bool {
	return file.BuildIDs.GNU != "" && file.BuildIDs.Go == "" && !file.HasDWARF() && (file.Debug == nil || !file.Debug.HasDWARF())
}

func idOf(file *objfile.File) objfile.ContentID {
	if file == nil {
		return objfile.ContentID{}
	}
	return file.ID
}

// lasting reports whether reading again would give the same outcome.
func lasting(err error) bool {
	return err == nil || errors.Is(err, objfile.ErrMalformed) || errors.Is(err, objfile.ErrTooLarge)
}
