//go:build linux && (amd64 || arm64)

package golang

import (
	"debug/elf"
	"encoding/binary"
	"go/version"
	"slices"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// goroutineOffset is where Go's one thread-local variable lies, from the thread
// pointer. Go's object is linked first, so the variable starts .tbss.
func goroutineOffset(e *objfile.ELF) int32 {
	var place, size, alignment uint64 = 0, 8, 8
	i := slices.IndexFunc(e.Segments, func(s objfile.Segment) bool { return s.Type == elf.PT_TLS })
	if i >= 0 {
		tls := e.Segments[i]
		size, alignment = tls.MemorySize, max(tls.Alignment, 1)
		if j := slices.IndexFunc(e.Sections, func(s objfile.Section) bool { return s.Name == ".tbss" }); j >= 0 {
			place = e.Sections[j].Address - tls.Address
		}
	}
	aligned := func(n uint64) uint64 { return (n + alignment - 1) / alignment * alignment }
	switch {
	case e.Machine == elf.EM_X86_64:
		return int32(place - aligned(size))
	case i < 0 || e.Section(".eh_frame") == nil && e.Section(".dynamic") == nil:
		return 0 // with no C code, the goroutine never leaves its register
	}
	return int32(aligned(16) + place)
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
