package pclntab

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
)

// maxScan bounds each of the two tables that Find reads through.
const maxScan = 64 << 20

// Find looks for a function by name, in a program of Go 1.18 or later. It reads all the names, and if it is among them, records up to its own.
func (t *Table) Find(e *objfile.ELF, name string) (f Function, found bool, err error) {
	h := t.header
	if !h.startsAreOffsets || h.units < h.names {
		return f, false, nil
	}
	// A name can straddle two chunks, so the end of each is kept.
	wanted, nameAt := []byte("\x00"+name+"\x00"), uint64(0)
	var seam []byte
	err = e.EachChunk(h.names, min(h.units-h.names, maxScan), func(offset uint64, chunk []byte) bool {
		if i := bytes.Index(append(seam, chunk[:min(len(wanted), len(chunk))]...), wanted); i >= 0 {
			nameAt = offset - uint64(len(seam)) + uint64(i) + 1 - h.names
		} else if i = bytes.Index(chunk, wanted); i >= 0 {
			nameAt = offset + uint64(i) + 1 - h.names
		}
		seam = append(seam[:0], chunk[max(len(chunk)-len(wanted), 0):]...)
		return nameAt == 0
	})
	if nameAt == 0 || err != nil || !slices.IsSorted(t.records) {
		return f, false, err
	}
	// Records are aligned, so the field of a name's offset lies within one chunk.
	next := 0
	err = e.EachChunk(h.records, min(uint64(t.records[len(t.records)-1])+8, maxScan), func(offset uint64, chunk []byte) bool {
		for ; next < len(t.records); next++ {
			at := h.records + uint64(t.records[next]) + 4 - offset
			if at >= uint64(len(chunk)) || at+4 > uint64(len(chunk)) {
				return true
			} else if found = uint64(binary.LittleEndian.Uint32(chunk[at:])) == nameAt; found {
				break
			}
		}
		return false
	})
	if !found || err != nil || !t.Covers(t.text+uint64(t.starts[next])) {
		return f, false, err
	}
	f, err = t.FunctionAt(e, t.text+uint64(t.starts[next]))
	return f, err == nil, err
}
