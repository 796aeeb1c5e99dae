//go:build linux && (amd64 || arm64)

// Package golabels puts a goroutine's pprof labels on its samples, in stripped programs too.
package golabels

import (
	"debug/elf"
	"encoding/binary"
	"go/version"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
)

// setter stores a goroutine's labels. The linker leaves it out of a program that sets none, which then costs nothing.
const setter = "runtime/pprof.runtime_setProfLabel"

// Language is Go.
type Language struct {
	labels labels
	// safeMode is set where the kernel reads no user memory.
	safeMode bool
}

// New returns a Language that takes the given keys, or all if there are none, and holds up to so many bytes.
func New(keys []string, bytes int, safeMode bool) *Language {
	return &Language{newLabels(keys, bytes), safeMode}
}

// EndInterval implements language.Language.
func (l *Language) EndInterval() int { return l.labels.reset() }

// program is a Go program that sets labels.
type program struct {
	language *Language
	note     language.Note
	offset   uint16
	inMap    bool
}

// Recognize implements language.Language.
func (l *Language) Recognize(_ objfile.Source, file *objfile.File) (language.Program, error) {
	if file == nil || file.WordSize != 8 {
		return nil, nil
	}
	release, err := releaseOf(file.ELF)
	if release == "" {
		return nil, err
	}
	table, err := pclntab.Read(file)
	if err != nil {
		return nil, err
	}
	f, found, err := table.Find(file.ELF, setter)
	if !found {
		return nil, err
	}
	offset, _ := file.OffsetOf(f.Start)
	code, err := file.Bytes(offset, min(f.End-f.Start, 1024), 1024)
	p := &program{language: l, note: language.Note{Runtime: "Go labels"}, inMap: version.Compare(release, "go1.24") < 0}
	if version.Compare(release, "go1.21") >= 0 {
		p.offset = storedField(file.Machine, code)
	}
	if l.safeMode {
		p.offset, p.note.Lack = 0, "this kernel can deadlock on reading a process's memory, so none are read"
	} else if p.offset == 0 {
		p.note.Lack = "they are read only in programs built with Go 1.21 or later, whose runtime stores them in the usual way"
	}
	return p, err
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

// Read implements language.Program.
func (p *program) Read(s *language.Stack, _ *process.Mapping) {
	s.Hints.LabelsOffset, s.Hints.LabelsInMap = p.offset, p.inMap
	if len(s.Sample.Labels) > 0 || p.offset == 0 {
		s.Notes = append(s.Notes, p.note)
	}
	var dropped int
	if s.Labels, dropped = p.language.labels.of(s.Sample.PolicyKey, s.Sample.Labels); s.Sample.Hints.Python.Interpreters == 0 {
		dropped += s.Sample.Missing
	}
	if dropped > 0 {
		s.Dropped[language.DropGoLabel] += uint64(dropped)
	}
}
