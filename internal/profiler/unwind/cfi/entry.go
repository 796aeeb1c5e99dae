package cfi

import (
	"bytes"
	"math"
	"sync/atomic"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// maxEntry limits one CIE or FDE, and one read of usualEntry takes most.
const maxEntry, usualEntry = 1 << 20, 256

// section is .eh_frame, read from the file as needed, or either section in memory.
type section struct {
	offset, size, address uint64
	data                  []byte
	debug                 bool
	// lastCIE, unless it is nil, spares most functions a read.
	lastCIE *atomic.Pointer[placedCIE]
}

type placedCIE struct {
	at uint64
	cie
}

// cie is a common information entry: what the entries of many functions share.
type cie struct {
	codeAlignment uint64
	dataAlignment int64
	returnAddress uint8
	encoding      uint8
	augmented     bool
	signal        bool
	instructions  cursor
}

// Function is a frame description entry.
type Function struct {
	Start, End uint64

	cie          cie
	instructions cursor
}

// entry is a CIE or an FDE, from after its id.
type entry struct {
	body cursor
	// next is the offset of the following entry, and cie that of an FDE's CIE.
	next, cie uint64
	isCIE     bool
}

func (s *section) read(e *objfile.ELF, at, size uint64) (cursor, error) {
	if at > s.size || size > s.size-at {
		return cursor{}, objfile.Malformed("an unwind entry of %d bytes at %#x lies outside its section", size, at)
	}
	if s.data != nil {
		return cursor{data: s.data[at : at+size], address: s.address + at}, nil
	}
	data, err := e.Bytes(s.offset+at, size, maxEntry)
	return cursor{data: data, address: s.address + at}, err
}

// entryAt returns the entry at an offset in the section. Its next is zero at the terminator.
func (s *section) entryAt(e *objfile.ELF, at uint64) (entry, error) {
	c, err := s.read(e, at, min(usualEntry, s.size-min(at, s.size)))
	length, lengthSize, idSize := c.unsigned(4), uint64(4), uint64(4)
	if length == math.MaxUint32 {
		length, lengthSize = c.unsigned(8), 12
		if s.debug {
			idSize = 8
		}
	}
	if err != nil || length == 0 {
		return entry{}, err
	}
	if length > maxEntry || length < idSize {
		return entry{}, objfile.Malformed("the unwind entry at %#x has %d bytes", at, length)
	}
	if length > uint64(len(c.data)) {
		if c, err = s.read(e, at+lengthSize, length); err != nil {
			return entry{}, err
		}
	}
	c.data = c.data[:length]
	id := c.unsigned(idSize)
	found := entry{body: c, next: at + lengthSize + length, cie: at + lengthSize - id, isCIE: id == 0}
	if s.debug {
		found.cie, found.isCIE = id, id == math.MaxUint64>>(64-8*idSize)
	}
	return found, nil
}

func (s *section) cieAt(e *objfile.ELF, at uint64) (cie, error) {
	found, err := s.entryAt(e, at)
	if err != nil {
		return cie{}, err
	}
	c := &found.body
	version := c.byte()
	augmentation, _, _ := bytes.Cut(c.data, []byte{0})
	c.take(uint64(len(augmentation)) + 1)
	if version == 4 {
		c.take(2) // sizes of addresses and segments
	}
	parsed := cie{codeAlignment: c.uleb128(), dataAlignment: c.sleb128()}
	var returnAddress uint64
	if version == 1 {
		returnAddress = c.unsigned(1)
	} else {
		returnAddress = c.uleb128()
	}
	var data cursor
	if augmentation, parsed.augmented = bytes.CutPrefix(augmentation, []byte("z")); parsed.augmented {
		data.data = c.take(c.uleb128())
	}
	for _, letter := range augmentation {
		switch letter {
		case 'R':
			parsed.encoding = data.byte()
		case 'P': // the personality routine
			data.pointer(data.byte() & encodingFormat)
		case 'L': // the encoding of language data
			data.byte()
		case 'S':
			parsed.signal = true
		case 'B', 'G': // arm64's second signing key, and tagged frames
		default:
			data.failed = true
		}
	}
	if !found.isCIE || c.failed || data.failed || returnAddress >= Registers || version < 1 || version > 4 {
		return cie{}, objfile.Malformed("the CIE at %#x cannot be read", at)
	}
	parsed.returnAddress, parsed.instructions = uint8(returnAddress), *c
	return parsed, nil
}

func parseFunction(c cursor, common cie) (Function, error) {
	f := Function{Start: c.pointer(common.encoding), cie: common}
	f.End = f.Start + c.pointer(common.encoding&encodingFormat)
	if common.augmented {
		c.take(c.uleb128())
	}
	f.instructions = c
	if c.failed || f.End < f.Start {
		return Function{}, objfile.Malformed("the FDE of the function at %#x cannot be read", f.Start)
	}
	return f, nil
}

func (s *section) functionAt(e *objfile.ELF, at uint64) (Function, error) {
	found, err := s.entryAt(e, at)
	if err != nil {
		return Function{}, err
	}
	if found.isCIE || found.next == 0 {
		return Function{}, objfile.Malformed("there is no FDE at %#x", at)
	}
	common, err := s.sharedCIE(e, found.cie)
	if err != nil {
		return Function{}, err
	}
	return parseFunction(found.body, common)
}

func (s *section) sharedCIE(e *objfile.ELF, at uint64) (cie, error) {
	if s.lastCIE == nil {
		return s.cieAt(e, at)
	} else if last := s.lastCIE.Load(); last != nil && last.at == at {
		return last.cie, nil
	}
	common, err := s.cieAt(e, at)
	if err == nil && len(common.instructions.data) <= usualEntry {
		common.instructions.data = bytes.Clone(common.instructions.data) // and not the rest of what was read
		s.lastCIE.Store(&placedCIE{at, common})
	}
	return common, err
}
