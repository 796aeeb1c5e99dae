package objfile

import (
	"debug/elf"
	"slices"
)

// maxDynamic is the part of a dynamic section that is searched.
const maxDynamic = 16 << 10

// Bias is what a process has added to the file's addresses, given one of its
// executable mappings. It reports false if that holds none of the file's code.
func (e *ELF) Bias(start, end, offset uint64) (uint64, bool) {
	for _, s := range e.Segments {
		if s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && s.Offset < offset+end-start && offset < s.Offset+s.Size {
			return start - offset + s.Offset - s.Address, true
		}
	}
	return 0, false
}

// Segment returns the first segment of a type, or nil.
func (e *ELF) Segment(kind elf.ProgType) *Segment {
	if i := slices.IndexFunc(e.Segments, func(s Segment) bool { return s.Type == kind }); i >= 0 {
		return &e.Segments[i]
	}
	return nil
}

// DebugSlot returns the address at which the loader puts the way to its list of
// libraries: the value of DT_DEBUG. It is zero in a file that is no dynamic executable.
func (e *ELF) DebugSlot() (uint64, error) {
	dynamic := e.Segment(elf.PT_DYNAMIC)
	if dynamic == nil || e.Segment(elf.PT_INTERP) == nil {
		return 0, nil
	}
	data, err := e.Bytes(dynamic.Offset, min(dynamic.Size, maxDynamic), maxDynamic)
	for f := e.Fields(data); len(f.Data) > 0; f.Word() {
		if elf.DynTag(f.Word()) == elf.DT_DEBUG {
			return dynamic.Address + uint64(len(data)-len(f.Data)), nil
		}
	}
	return 0, err
}
