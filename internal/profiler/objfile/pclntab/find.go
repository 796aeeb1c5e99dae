package pclntab

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// maxScan bounds each of the two tables that Find reads through.
	maxScan     = 64 << 20
	recordsRead = 32 << 10
)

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
	if nameAt == 0 || err != nil {
		return f, false, err
	}
	// Records lie in the order of the list, so one read takes many.
	var records []byte
	var from uint64
	var entry listed
	var readErr error
	for number := 0; number < len(t.marks) && !found && err == nil && entry.record < maxScan; number++ {
		err = t.eachInBlock(e, number, func(next listed) bool {
			if next.record < entry.record || next.record >= h.end-h.records {
				readErr = objfile.Malformed("pclntab's records are out of order")
			} else if entry = next; entry.record-from+8 > uint64(len(records)) {
				from = entry.record
				records, readErr = e.Bytes(h.records+from, max(min(recordsRead, h.end-h.records-from), 8), recordsRead)
			}
			found = readErr == nil && uint64(binary.LittleEndian.Uint32(records[entry.record-from+4:])) == nameAt
			return !found && readErr == nil
		})
		err = cmp.Or(err, readErr)
	}
	if !found || err != nil || !t.Covers(entry.start) {
		return f, false, err
	}
	f, err = t.function(e, entry)
	return f, err == nil, err
}
