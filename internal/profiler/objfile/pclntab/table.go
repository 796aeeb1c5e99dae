package pclntab

import (
	"math"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// The formats of pclntab, by the Go release that brought each in.
const (
	magicGo12  = 0xfffffffb
	magicGo116 = 0xfffffffa
	magicGo118 = 0xfffffff0
	magicGo120 = 0xfffffff1
)

const (
	maxFunctions = 2 << 20
	// block is the functions that one read of their list takes.
	block = 64
)

// Table indexes a Go program's functions. The zero Table covers nothing.
type Table struct {
	// The code is at text, which the file's list of functions calls first.
	text, first, size uint64
	// marks has where each block of that list starts, from text. The list stays in the file.
	marks  []uint32
	header header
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
func (t *Table) Bytes() int { return 4 * cap(t.marks) }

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
	t := Table{header: h, marks: make([]uint32, 0, h.count/block+1)}
	var entries, last uint64
	sorted := true
	err = file.EachChunk(h.functions, h.tableSize(), func(_ uint64, chunk []byte) bool {
		for f := file.Fields(chunk); len(f.Data) > 0 && sorted; entries++ {
			start := f.Uint(h.fieldSize)
			if entries == 0 {
				t.first = start
			}
			sorted, last = start >= last && start-t.first <= math.MaxUint32, start
			if len(f.Data) == 0 {
				break // that was the end of the last function
			}
			if f.Uint(h.fieldSize); entries%block == 0 {
				t.marks = append(t.marks, uint32(start-t.first))
			}
		}
		return sorted
	})
	if err != nil {
		return Table{}, err
	}
	if !sorted {
		return Table{}, objfile.Malformed("pclntab's functions are out of order")
	}
	if h.startsAreOffsets {
		if t.text, err = findGoText(file.ELF, h); err != nil {
			return Table{}, err
		}
	}
	t.text, t.size = t.text+t.first, last-t.first
	return t, nil
}

// listed is one entry of the list of functions. Its record is an offset from header.records.
type listed struct{ start, end, record uint64 }

// eachInBlock reads one block of the list, until visit returns false.
func (t *Table) eachInBlock(e *objfile.ELF, number int, visit func(listed) bool) error {
	h, from := &t.header, uint64(number)*block
	count, field := min(block, h.count-from), uint64(h.fieldSize)
	data, err := e.Bytes(h.functions+2*from*field, (2*count+1)*field, (2*block+1)*field)
	if err != nil {
		return err
	}
	f := e.Fields(data)
	address := func() uint64 { return f.Uint(h.fieldSize) - t.first + t.text }
	for entry := (listed{end: address()}); len(f.Data) > 0; {
		if entry = (listed{start: entry.end, record: f.Uint(h.fieldSize), end: address()}); !visit(entry) {
			break
		}
	}
	return nil
}
