package symbolize

import (
	"math"
	"slices"
	"sort"

	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
)

// The formats of pclntab, by the Go release that brought each in.
const (
	magicGo12  = 0xfffffffb
	magicGo116 = 0xfffffffa
	magicGo118 = 0xfffffff0
	magicGo120 = 0xfffffff1
)

// pclntab indexes a Go program's functions. debug/gosym is not used because it
// holds the whole table and an object for each function; see BenchmarkIndexGo.
type pclntab struct {
	// text is what starts count from. There is one more start than functions: the end.
	text    uint64
	starts  []uint32
	records []uint32
	header  pclnHeader
}

// pclnHeader gives file offsets.
type pclnHeader struct {
	offset, end      uint64
	magic            uint32
	count            uint64
	functions        uint64
	records, names   uint64
	fieldSize        int
	startsAreOffsets bool
}

func (t *pclntab) bytes() int { return 4 * (cap(t.starts) + cap(t.records)) }

func parsePclnHeader(e *objfile.ELF, offset, end uint64) (pclnHeader, error) {
	data, err := e.Bytes(offset, 8+8*uint64(e.WordSize), 72)
	if err != nil {
		return pclnHeader{}, err
	}
	f := e.Fields(data)
	h := pclnHeader{offset: offset, end: end, magic: uint32(f.Uint(4)), fieldSize: e.WordSize}
	padding, _, wordSize := f.Uint(2), f.Uint(1), f.Uint(1)
	h.count = f.Word()
	switch h.magic {
	case magicGo12:
		h.functions, h.records, h.names = offset+8+uint64(e.WordSize), offset, offset
	case magicGo116, magicGo118, magicGo120:
		f.Word() // files
		if h.magic != magicGo116 {
			f.Word() // start of text
			h.fieldSize, h.startsAreOffsets = 4, true
		}
		h.names = offset + f.Word()
		f.Skip(3 * e.WordSize) // units, files, pc tables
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

func (h pclnHeader) tableSize() uint64 { return (2*h.count + 1) * uint64(h.fieldSize) }

// readPclntab returns an empty table for a file that is not a Go program.
func readPclntab(file *objfile.File) (pclntab, error) {
	h, found, err := findPclntab(file)
	if !found || err != nil {
		return pclntab{}, err
	}
	t := pclntab{header: h, starts: make([]uint32, 0, h.count+1), records: make([]uint32, 0, h.count)}
	var first uint64
	inRange := true
	err = eachChunk(file.ELF, h.functions, h.tableSize(), func(_ uint64, chunk []byte) bool {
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
		return pclntab{}, err
	}
	if !inRange || !slices.IsSorted(t.starts) {
		return pclntab{}, objfile.Malformed("pclntab's functions are out of order")
	}
	if h.startsAreOffsets {
		if t.text, err = findGoText(file.ELF, h); err != nil {
			return pclntab{}, err
		}
	}
	t.text += first
	return t, nil
}

// lookup returns the function around an address, and where it ends.
func (t *pclntab) lookup(e *objfile.ELF, address uint64) (name string, end uint64, err error) {
	after := sort.Search(len(t.starts), func(i int) bool { return t.text+uint64(t.starts[i]) > address })
	if after == 0 || after == len(t.starts) {
		return "", 0, nil
	}
	// A record starts with the function's address, and then the offset of its name.
	data, err := e.Bytes(t.header.records+uint64(t.records[after-1])+uint64(t.header.fieldSize), 4, 4)
	if err != nil {
		return "", 0, err
	}
	f := e.Fields(data)
	name, err = readName(e, t.header.names+f.Uint(4), t.header.end)
	return name, t.text + uint64(t.starts[after]), err
}
