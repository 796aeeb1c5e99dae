package unwind

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind/cfi"
)

// goroutineOffset is where Go's one thread-local variable lies, from the thread
// pointer. Go's object is linked first, so the variable starts .tbss.
func (m *machine) goroutineOffset(e *objfile.ELF) int32 {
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
	case !m.hasLinkRegister():
		return int32(place - aligned(size))
	case i < 0 || e.Section(".eh_frame") == nil && e.Section(".dynamic") == nil:
		return 0 // with no C code, the goroutine never leaves its register
	}
	return int32(aligned(16) + place)
}

// specialMethod knows the runtime's functions whose tables do not lead to their callers. For the rest it gives byRule.
func specialMethod(f pclntab.Function) method {
	const trampolineBytes = 32
	var name string
	if f.Outermost() || f.SwitchesStack() || f.End-f.Start <= trampolineBytes {
		name, _ = f.Name()
	}
	switch {
	case name == "runtime.sigtramp":
		return byGoHandler
	case name == "runtime.sigreturn" || name == "runtime.sigreturn__sigaction":
		return bySignalFrame
	case name == "runtime.asmcgocall":
		return byCgoCall
	case f.Outermost():
		return outermost
	}
	return byRule
}

func (s *source) readGo(e *objfile.ELF, address uint64) (*span, error) {
	f, err := s.golang.FunctionAt(e, address)
	if err != nil {
		return nil, err
	}
	found := &span{start: f.Start, end: f.End}
	add := func(start uint64, step *step) {
		step.inGo, step.goroutineOffset = true, s.goroutineOffset
		found.add(start, s.steps.shared(step))
	}
	special := specialMethod(f)
	if special == outermost || special == bySignalFrame {
		add(f.Start, &step{method: special})
		return found, nil
	}
	sizes, err := f.FrameSizes()
	if f.SwitchesStack() || len(sizes) == 0 || len(sizes) > cfi.MaxRows {
		method := byFramePointer
		switch special {
		case byCgoCall:
			method = special
		case byGoHandler:
			method = deadEnd
		}
		add(f.Start, &step{method: method})
		return found, err
	}
	m, start, entered := s.machine, f.Start, false
	for _, size := range sizes {
		step := m.fixedFrame(size.Value)
		if special == byGoHandler {
			step.method = special
		}
		switch {
		case size.Value == 0:
		case !m.hasLinkRegister():
			step.save(m.fp, -16)
		default:
			step.save(m.link, -size.Value)
			if !entered { // the frame pointer is saved one instruction after the frame is made
				first := *step
				first.saved = slices.Clone(step.saved)
				add(start, &first)
				start, entered = start+4, true
			}
			step.save(m.fp, -size.Value-8)
		}
		add(start, step)
		start = size.End
	}
	slices.SortStableFunc(found.rows, func(a, b row) int { return cmp.Compare(a.start, b.start) })
	return found, err
}
