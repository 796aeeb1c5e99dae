//go:build linux && (amd64 || arm64)

package unwind

import (
	"bytes"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// A copy is compared with its file in so many pieces, which are spread evenly if they do not cover it.
	comparedPieces, pieceBytes = 64, 1024
	// maxPlacements bounds the comparisons with one file.
	maxPlacements = 8
	// recheckAfter is the least time between two comparisons. The first can come before the process has filled its copy.
	recheckAfter = uint64(100 * time.Millisecond)
)

// find returns the mapping at an address, or nil. It may leave a read pending.
func (w *Walker) find(s *Input, address uint64) *process.Mapping {
	m := s.View.Find(address)
	if m == nil || m.Copy == nil {
		return m
	}
	w.original(s, m)
	return s.View.Find(address)
}

// original returns the mapping of a file if m is a copy of that file's text, and otherwise m. It may leave a read pending.
func (w *Walker) original(s *Input, m *process.Mapping) *process.Mapping {
	c := m.Copy
	if c == nil || c.Text != nil || s.Time < c.NextCheck {
		return m.Original()
	}
	var err error
	c.Text, err = w.findText(s, m)
	// A process that has ended says nothing of its forks. Otherwise the wait doubles with the mapping's age.
	if !errors.Is(err, fetch.ErrPending) && !errors.Is(err, fetch.ErrGivenUp) && !errors.Is(err, unix.ESRCH) && !errors.Is(err, fs.ErrNotExist) {
		c.NextCheck = s.Time + max(recheckAfter, s.Time-min(m.Time, s.Time))
	}
	return m.Original()
}

func (w *Walker) findText(s *Input, m *process.Mapping) (*process.Mapping, error) {
	if m.Source.Inode != 0 {
		// A copy can begin with its file's header, but has no sections.
		own, err := w.Open(s, m)
		if fetch.Passing(err) {
			return nil, err
		}
		if err == nil && len(own.Sections) > 0 {
			return nil, nil
		}
	}
	for i := range m.Copy.Origins {
		origin := &m.Copy.Origins[i]
		file, err := w.Open(s, origin)
		if fetch.Passing(err) {
			return nil, err
		}
		if err != nil {
			continue
		}
		for _, text := range placements(file.ELF, origin, m, s.StartCode) {
			same, err := w.compare(s, file, text)
			if err != nil {
				return nil, err
			}
			if same {
				return &text, nil
			}
		}
	}
	return nil, nil
}

// placements returns the ways in which a file's text can lie in m, given another mapping of the file.
// There can be several, since segments share pages of the file.
func placements(e *objfile.ELF, origin, m *process.Mapping, startCode uint64) (found []process.Mapping) {
	page := uint64(os.Getpagesize())
	for _, anchor := range e.Segments {
		var bias uint64
		switch {
		case anchor.Type != elf.PT_LOAD:
			continue
		case origin.End == 0 && anchor.Flags&elf.PF_X != 0:
			bias = startCode - anchor.Address
		case origin.End != 0 && anchor.Offset&^(page-1) <= origin.Offset && origin.Offset < anchor.Offset+anchor.Size:
			bias = origin.Start - origin.Offset + anchor.Offset - anchor.Address
		default:
			continue
		}
		for _, code := range e.Segments {
			start := bias + code.Address
			text := process.Mapping{Start: max(start, m.Start), End: min(start+code.Size, m.End), Source: origin.Source, Time: origin.Time}
			text.Offset = code.Offset + text.Start - start
			if code.Type == elf.PT_LOAD && code.Flags&elf.PF_X != 0 && text.Start < text.End && !slices.Contains(found, text) {
				found = append(found, text)
			}
			if len(found) == maxPlacements {
				return found
			}
		}
	}
	return found
}

type comparisonKey struct{ text process.Mapping }

// compare reports whether the process has a copy of a file's text.
func (w *Walker) compare(s *Input, file *objfile.File, text process.Mapping) (bool, error) {
	memory, proc, tid, pid := process.MemoryOf(s.TID, s.PID), w.files.Proc(), s.TID, s.PID
	return fetch.Get(s.Fetcher, fetch.Read[bool]{
		Key: comparisonKey{text}, Resource: guard.Resource{Group: s.ProcessKey}, Timeout: objfile.CallTimeout,
		Do: func() (bool, error) {
			if same, err := sameBytes(memory, file.ELF, text); !same {
				return false, err
			}
			// Since the sample, the file itself may have been loaded again where other code was.
			reloaded, err := process.MapsFileAt(proc, tid, text.Source, text.Start)
			if err != nil && tid != pid {
				reloaded, err = process.MapsFileAt(proc, pid, text.Source, text.Start)
			}
			return !reloaded, err
		},
	})
}

func sameBytes(memory process.Memory, e *objfile.ELF, text process.Mapping) (bool, error) {
	size := text.End - text.Start
	piece := min(size, pieceBytes)
	pieces := min((size+piece-1)/piece, comparedPieces)
	inMemory, inFile := make([]byte, piece), make([]byte, piece)
	for i := range pieces {
		at := (size - piece) * i / max(pieces-1, 1)
		if err := memory(text.Start+at, inMemory); err != nil {
			return false, err
		}
		if err := e.Fill(inFile, text.Offset+at); err != nil || !bytes.Equal(inMemory, inFile) {
			return false, err
		}
	}
	return true, nil
}
