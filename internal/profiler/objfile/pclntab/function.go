package pclntab

import (
	"encoding/binary"
	"sort"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// maxPCTable limits one of a function's tables of values by address.
const maxPCTable = 256 << 10

// Function is one function's record, runtime._func.
type Function struct {
	Start, End uint64

	table *Table
	file  *objfile.ELF
	// offset is where record lies in the file: after the function's address, at the offset of its name.
	offset uint64
	record []byte
}

// The places of fields in a record.
const (
	fieldName       = 0
	fieldStackTable = 12
	recordBytes     = 40
)

// Covers reports whether an address lies in Go code.
func (t *Table) Covers(address uint64) bool { return address-t.text < t.size }

// FunctionAt reads the record of the function around an address that the table covers.
func (t *Table) FunctionAt(e *objfile.ELF, address uint64) (Function, error) {
	after := sort.Search(len(t.marks), func(i int) bool { return uint64(t.marks[i]) > address-t.text })
	var found listed
	if err := t.eachInBlock(e, after-1, func(entry listed) bool { found = entry; return entry.end <= address }); err != nil {
		return Function{}, err
	}
	if address < found.start || address >= found.end {
		return Function{}, objfile.Malformed("pclntab lists no function at %#x", address)
	}
	return t.function(e, found)
}

func (t *Table) function(e *objfile.ELF, entry listed) (f Function, err error) {
	f = Function{Start: entry.start, End: entry.end, table: t, file: e, offset: t.header.records + entry.record + uint64(t.header.fieldSize)}
	f.record, err = e.Bytes(f.offset, recordBytes, recordBytes)
	return f, err
}

func (f Function) field(at int) uint32 { return binary.LittleEndian.Uint32(f.record[at:]) }

// Name reads the function's name.
func (f Function) Name() (string, error) {
	return f.file.String(f.table.header.names+uint64(f.field(fieldName)), f.table.header.end)
}

// Step is a value that holds from the end of the previous step up to End.
type Step struct {
	End   uint64
	Value int32
}

// steps decodes one of the function's tables, which is a run of changes of value and of address.
func (f Function) steps(offset uint32) ([]Step, error) {
	h := f.table.header
	start := h.values + uint64(offset)
	if offset == 0 {
		return nil, nil
	} else if start >= h.end {
		return nil, objfile.Malformed("a table of the function at %#x lies outside pclntab", f.Start)
	}
	for size := uint64(256); size <= maxPCTable; size *= 4 {
		data, err := f.file.Bytes(start, min(size, h.end-start), maxPCTable)
		if err != nil {
			return nil, err
		}
		if steps, ended := decodeSteps(data, f.Start, h.instructionSize); ended {
			return steps, nil
		}
	}
	return nil, objfile.Malformed("a table of the function at %#x does not end", f.Start)
}

func decodeSteps(data []byte, address, instructionSize uint64) (steps []Step, ended bool) {
	for value := int32(-1); ; {
		change, n := binary.Varint(data)
		if n > 0 && change == 0 && len(steps) > 0 {
			return steps, true
		}
		advance, m := binary.Uvarint(data[max(n, 0):])
		if n <= 0 || m <= 0 {
			return nil, false
		}
		value, address, data = value+int32(change), address+advance*instructionSize, data[n+m:]
		steps = append(steps, Step{End: address, Value: value})
	}
}
