package unwind

import (
	"bytes"
	"errors"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind/cfi"
)

// source reads one file's steps, a function at a time. Only its set of steps changes.
type source struct {
	machine         *machine
	native          *cfi.Index
	golang          pclntab.Table
	goroutineOffset int32
	steps           *stepSet
}

// span is the steps of a range of virtual addresses.
type span struct {
	start, end uint64
	rows       []row
}

// row holds from its start up to the next row's.
type row struct {
	start uint64
	step  *step
}

func (s *span) add(start uint64, step *step) { s.rows = append(s.rows, row{start, step}) }

// newSource fails only if reading does. What is malformed, or does not fit in
// limit bytes, is left out, and its code is then walked by frame pointer.
func newSource(m *machine, file *objfile.File, limit int) (*source, error) {
	s := &source{machine: m, native: &cfi.Index{}, steps: &stepSet{}}
	if file.Machine != m.elf || file.WordSize != 8 {
		return s, nil
	}
	var goErr, nativeErr error
	if s.golang, goErr = pclntab.Read(file); s.golang.Bytes() > limit/2 {
		s.golang = pclntab.Table{}
	}
	e := file.ELF
	if s.golang.Bytes() > 0 {
		s.goroutineOffset = m.goroutineOffset(e)
		// Go's .debug_frame is large, and says no more than pclntab does.
		withoutDebug := *e
		withoutDebug.Sections = slices.DeleteFunc(slices.Clone(e.Sections), func(s objfile.Section) bool { return s.Name != ".eh_frame" })
		e = &withoutDebug
	}
	s.native, nativeErr = cfi.NewIndex(e, uint64(limit/4))
	for _, err := range []error{goErr, nativeErr} {
		if err != nil && !errors.Is(err, objfile.ErrMalformed) {
			return nil, err
		}
	}
	return s, nil
}

func (s *source) bytes() int { return s.native.Bytes() + s.golang.Bytes() + s.steps.size() }

// anew is the same source, with no steps held.
func (s source) anew() *source {
	s.steps = &stepSet{}
	return &s
}

// site is where a frame is: at its next instruction, or in the last byte of a call.
type site struct {
	address uint64
	inCall  bool
}

func only(at site, s *step) *span { return &span{at.address, at.address + 1, []row{{at.address, s}}} }

// read returns a span that holds a site.
func (s *source) read(e *objfile.ELF, at site) (found *span, err error) {
	if s.golang.Covers(at.address) {
		found, err = s.readGo(e, at.address)
	} else {
		found, err = s.readNative(e, at)
	}
	if errors.Is(err, objfile.ErrMalformed) || err == nil && (len(found.rows) == 0 || found.rows[0].start > at.address || at.address >= found.end) {
		return only(at, framePointerStep), nil
	}
	return found, err
}

func (s *source) readNative(e *objfile.ELF, at site) (*span, error) {
	f, covered, err := s.native.Find(e, at.address)
	if err != nil {
		return nil, err
	}
	if !covered {
		inferred, err := s.machine.infer(e, at)
		if inferred == nil {
			return only(at, framePointerStep), err
		}
		return only(at, s.steps.shared(inferred)), err
	}
	rows := make([]row, 0, 64)
	err = f.Rows(func(start uint64, rule *cfi.Rule) { rows = append(rows, row{start, s.steps.ofRule(rule)}) })
	return &span{f.Start, f.End, append([]row(nil), rows...)}, err
}

// infer makes do where there are no rules. Linkers' stubs and the signal
// trampoline are known by sight, and amd64 code can be read to its return.
func (m *machine) infer(e *objfile.ELF, at site) (*step, error) {
	next := at.address
	if at.inCall {
		next++
		offset, _ := e.OffsetOf(next)
		if code, _ := e.Bytes(offset, uint64(len(m.sigreturn)), 16); bytes.Equal(code, m.sigreturn) {
			return signalStep, nil
		}
	}
	for _, section := range e.Sections {
		if offset := next - section.Address; offset < section.Size && slices.Contains([]string{".plt", ".plt.got", ".plt.sec", ".iplt"}, section.Name) {
			return m.stubStep(section.Name, offset), nil
		}
	}
	if m == &amd64 && e.Machine == m.elf && e.WordSize == 8 {
		return stepFromEpilogue(e, next, at.inCall)
	}
	return nil, nil
}

// stubStep knows that only amd64's lazy binding pushes anything: one word in
// the last part of each entry of .plt, and another in its first entry.
func (m *machine) stubStep(section string, offset uint64) *step {
	switch {
	case m.hasLinkRegister() || section != ".plt":
	case offset < 6 || offset >= 16 && offset%16 >= 11:
		return m.fixedFrame(8)
	case offset < 16:
		return m.fixedFrame(16)
	}
	return m.fixedFrame(0)
}
