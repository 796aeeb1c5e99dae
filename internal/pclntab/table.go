package pclntab

import (
	"math"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
)

// The formats of pclntab, by the Go release that brought each in.
const (
	magicGo12  = 0xfffffffb
	magicGo116 = 0xfffffffa
	magicGo118 = 0xfffffff0
	magicGo120 = 0xfffffff1
)

const maxFunctions = 2 << 20

// Table indexes a Go program's functions. The zero Table covers nothing.
type Table struct {
	// text is what starts count from. There is one more start than functions: the end.
	text    uint64
	starts  []uint32
	records []uint32
	header  header
}

// header gives file offsets.
type header struct {
	offset, end      uint64
	magic            uint32
	count            uint64
	functions        uint64
	records, names   uint64
	units, files     uint64
	values           uint64
	instructionSize  uint64
	fieldSize        int
	startsAreOffsets bool
}

// Bytes is the memory that the table holds.
func (t *Table) Bytes() int { return 4 * (cap(t.starts) + cap(t.records)) }

func parseHeader(e *objfile.ELF, offset, end uint64) (header, error) {
	data, err := e.Bytes(offset, 8+8*uint64(e.WordSize), 72)
	if err != nil {
		return header{}, err
	}
	f := e.Fields(data)
	h := header{offset: offset, end: end, magic: uint32(f.Uint(4)), fieldSize: e.WordSize}
	padding, instructionSize, wordSize := f.Uint(2), f.Uint(1), f.Uint(1)
	h.instructionSize, h.count = instructionSize, f.Word()
	switch h.magic {
	case magicGo12:
		h.functions, h.records, h.names, h.values = offset+8+uint64(e.WordSize), offset, offset, offset
	case magicGo116, magicGo118, magicGo120:
		f.Word() // files
		if h.magic != magicGo116 {
			f.Word() // start of text
			h.fieldSize, h.startsAreOffsets = 4, true
		}
		h.names = offset + f.Word()
		h.units, h.files, h.values = offset+f.Word(), offset+f.Word(), offset+f.Word()
		h.functions = offset + f.Word()
		h.records = h.functions
	default:
		return h, objfile.Malformed("pclntab has the unknown format %#x", h.magic)
	}
	if padding != 0 || int(wordSize) != e.WordSize || h.count == 0 || h.count > maxFunctions ||
		h.names < offset || h.names > h.functions || h.functions >= end || h.tableSize() > end-h.functions {
		return h, objfile.Malformed("pclntab at offset %d has a false header", offset)
	}
	return h, nil
}

func (h header) tableSize() uint64 { return (2*h.count + 1) * uint64(h.fieldSize) }

// Read returns an empty table for a file that is not a Go program.
func Read(file *objfile.File) (Table, error) {
	h, found, err := find(file)
	if !found || err != nil {
		return Table{}, err
	}
	t := Table{header: h, starts: make([]uint32, 0, h.count+1), records: make([]uint32, 0, h.count)}
	var first uint64
	inRange := true
	err = file.EachChunk(h.functions, h.tableSize(), func(_ uint64, chunk []byte) bool {
		for f := file.Fields(chunk); len(f.Data) > 0; {
			start := f.Uint(h.fieldSize)
			if len(t.starts) == 0 {
				first = start
			}
			inRange = inRange && start-first <= math.MaxUint32
			t.starts = append(t.starts, uint32(start-first))
			if len(f.Data) > 0 {
				t.records = append(t.records, uint32(f.Uint(h.fieldSize)))
			}
		}
		return true
	})
	if err != nil {
		return Table{}, err
	}
	if !inRange || !slices.IsSorted(t.starts) {
		return Table{}, objfile.Malformed("pclntab's functions are out of order")
	}
	if h.startsAreOffsets {
		if t.text, err = findGoText(file.ELF, h); err != nil {
			return Table{}, err
		}
	}
	t.text += first
	return t, nil
}
