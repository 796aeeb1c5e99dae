package pclntab

import (
	"debug/elf"
	"encoding/binary"
	"errors"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// maxSearch limits the bytes searched for a Go table that has no section of its own.
	maxSearch = 256 << 20
	// maxFalseHeaders limits how many look-alikes of a header are examined.
	maxFalseHeaders = 4096
	// moduleTextWord is the place of the field "text" in runtime.moduledata.
	moduleTextWord = 22
)

// find looks for the table's section, and failing that for its header:
// before Go 1.26, an external linker merged it into other data.
func find(file *objfile.File) (h header, found bool, err error) {
	if s := file.Section(".gopclntab", ".data.rel.ro.gopclntab"); s != nil {
		if !file.Holds(s.Offset, s.Size) {
			return h, false, objfile.Malformed("%s lies outside the file", s.Name)
		}
		h, err = parseHeader(file.ELF, s.Offset, s.Offset+s.Size)
		return h, true, err
	}
	if file.BuildIDs.Go == "" && file.Section(".go.buildinfo") == nil {
		return h, false, nil
	}
	tries := 0
	err = searchWords(file.ELF, elf.PF_R, func(s objfile.Segment, offset uint64, word []byte) bool {
		if magic := binary.LittleEndian.Uint32(word); magic < magicGo118 || magic > magicGo12 || word[4] != 0 || word[5] != 0 {
			return false
		}
		var parseErr error
		h, parseErr = parseHeader(file.ELF, offset, s.Offset+s.Size)
		found, tries = parseErr == nil, tries+1
		return found || tries > maxFalseHeaders
	})
	return h, found, err
}

// findGoText finds where Go's code starts. An external linker puts C code
// first in .text, and since Go 1.26 only the runtime's module data says where.
func findGoText(e *objfile.ELF, h header) (uint64, error) {
	word := uint64(e.WordSize)
	table, ok := e.AddressOf(h.offset)
	if !ok {
		return 0, objfile.Malformed("pclntab is not in a loaded segment")
	}
	if s := e.Section(".go.module"); s != nil {
		return readPointer(e, s.Address+moduleTextWord*word)
	}
	if text, err := readPointer(e, table+8+2*word); !errors.Is(err, objfile.ErrMalformed) {
		return text, err
	}
	module, err := findModule(e, h)
	if err != nil {
		return 0, err
	}
	return readPointer(e, module+moduleTextWord*word)
}

// findModule finds the module data by its first field, which points to the table.
func findModule(e *objfile.ELF, h header) (module uint64, err error) {
	table, _ := e.AddressOf(h.offset)
	err = searchWords(e, elf.PF_W, func(s objfile.Segment, offset uint64, data []byte) bool {
		if f := e.Fields(data); f.Word() == table {
			module = offset - s.Offset + s.Address
		}
		return module != 0
	})
	if s := e.Section(".rela.dyn", ".rela"); err == nil && module == 0 && s != nil {
		err = e.EachChunk(s.Offset, min(s.Size, maxSearch), func(_ uint64, chunk []byte) bool {
			for f := e.Fields(chunk); len(f.Data) > 0 && module == 0; {
				if place, _, addend := f.Word(), f.Word(), f.Word(); addend == table {
					module = place
				}
			}
			return module == 0
		})
	}
	if err == nil && module == 0 {
		err = objfile.Malformed("Go's module data is missing")
	}
	return module, err
}

// searchWords offers each aligned eight bytes of the segments that have a flag, until one is accepted.
func searchWords(e *objfile.ELF, flag elf.ProgFlag, accept func(s objfile.Segment, offset uint64, word []byte) bool) error {
	left, done := uint64(maxSearch), false
	for _, s := range e.Segments {
		if s.Type != elf.PT_LOAD || s.Flags&flag == 0 || done {
			continue
		}
		padding := min(-s.Offset%8, s.Size)
		size := min(s.Size-padding, left)
		left -= size
		err := e.EachChunk(s.Offset+padding, size, func(offset uint64, chunk []byte) bool {
			for at := 0; at+8 <= len(chunk) && !done; at += 8 {
				done = accept(s, offset+uint64(at), chunk[at:at+8])
			}
			return !done
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readPointer reads a pointer that is not nil. In a position-independent
// program, some linkers leave its value to the relocation.
func readPointer(e *objfile.ELF, address uint64) (uint64, error) {
	offset, ok := e.OffsetOf(address)
	if !ok {
		return 0, objfile.Malformed("address %#x is not in a loaded segment", address)
	}
	data, err := e.Bytes(offset, uint64(e.WordSize), 8)
	f := e.Fields(data)
	pointer := f.Word()
	if s := e.Section(".rela.dyn", ".rela"); err == nil && pointer == 0 && s != nil {
		err = e.EachChunk(s.Offset, min(s.Size, maxSearch), func(_ uint64, chunk []byte) bool {
			for f := e.Fields(chunk); len(f.Data) > 0 && pointer == 0; {
				if place, _, addend := f.Word(), f.Word(), f.Word(); place == address {
					pointer = addend
				}
			}
			return pointer == 0
		})
	}
	if err == nil && pointer == 0 {
		err = objfile.Malformed("the start of Go's code is not recorded")
	}
	return pointer, err
}
