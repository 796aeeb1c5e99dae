//go:build linux && (amd64 || arm64)

package golang

import (
	"debug/elf"
	"encoding/binary"
	"go/version"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
)

// codeOf returns the start of a function's code, or nothing if the program has no such function.
func codeOf(e *objfile.ELF, table *pclntab.Table, name string) (code []byte, address uint64, err error) {
	const most = 1024
	f, found, err := table.Find(e, name)
	if !found {
		return nil, 0, err
	}
	offset, _ := e.OffsetOf(f.Start)
	code, err = e.Bytes(offset, min(f.End-f.Start, most), most)
	return code, f.Start, err
}

// releaseOf returns go1.N, or nothing for a file that Go 1.18 or later did not make.
func releaseOf(e *objfile.ELF) (string, error) {
	const header, most = 32, 96
	section := e.Section(".go.buildinfo")
	if section == nil || section.Size <= header {
		return "", nil
	}
	data, err := e.Bytes(section.Offset+header, min(section.Size-header, most), most)
	if err != nil {
		return "", err
	}
	// The text's length comes first. A development build's says "devel go1.N-" and a hash.
	_, text, _ := strings.Cut(string(data[1:min(1+int(data[0]), len(data))]), "go1.")
	return version.Lang("go1." + text[:len(text)-len(strings.TrimLeft(text, "0123456789"))]), nil
}

// storedField finds the setter's one store far into a structure that is not its stack frame. That
// gives the field's offset in runtime.g for any release, with no table to keep up.
func storedField(machine elf.Machine, code []byte) (offset uint16) {
	const least, most = 0x100, 0x300
	for i := 0; i+4 <= len(code); i++ {
		var found uint32
		switch instruction := binary.LittleEndian.Uint32(code[i:]); {
		// MOVQ register, disp32(register), where the second is not SP
		case machine == elf.EM_X86_64 && i+7 <= len(code) && instruction&0xc0fffa == 0x808948 && code[i+2]&7 != 4:
			found = binary.LittleEndian.Uint32(code[i+3:])
		// STR register, [register, #imm], likewise
		case machine == elf.EM_AARCH64 && i%4 == 0 && instruction>>22 == 0x3e4 && instruction>>5&31 != 31:
			found = instruction >> 10 & 0xfff * 8
		}
		if found >= least && found < most && found%8 == 0 {
			if offset != 0 && offset != uint16(found) {
				return 0
			}
			offset = uint16(found)
		}
	}
	return offset
}
