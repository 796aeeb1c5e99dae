//go:build linux && (amd64 || arm64)

package unwind

import (
	"bytes"
	"errors"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind/cfi"
)

// source reads one file's steps, a function at a time. Only its set of steps changes.
type source struct {
	machine *machine
	native  *cfi.Index
	// own is the rules of the file's runtime, or nil.
	own   Rules
	steps *stepSet
}

// newSource fails only if reading does. What is malformed, or does not fit in
// limit bytes, is left out, and its code is then walked by frame pointer. The opener may be nil.
func newSource(m *machine, file *objfile.File, opener RuleOpener, limit int) (*source, error) {
	s := &source{machine: m, native: &cfi.Index{}, steps: &stepSet{}}
	if file.Machine != m.elf || file.WordSize != 8 {
		return s, nil
	}
	var ownErr, nativeErr error
	if opener != nil {
		s.own, ownErr = opener.OpenRules(file, limit/2)
	}
	e := file.ELF
	if s.own != nil {
		// Such a file's .debug_frame is large, and says no more than the runtime's rules do.
		withoutDebug := *e
		withoutDebug.Sections = slices.DeleteFunc(slices.Clone(e.Sections), func(s objfile.Section) bool { return s.Name != ".eh_frame" })
		e = &withoutDebug
	}
	s.native, nativeErr = cfi.NewIndex(e, uint64(limit/4))
	for _, err := range []error{ownErr, nativeErr} {
		if err != nil && !errors.Is(err, objfile.ErrMalformed) {
			return nil, err
		}
	}
	return s, nil
}

func (s *source) bytes() int {
	bytes := s.native.Bytes() + s.steps.size()
	if s.own != nil {
		bytes += s.own.Bytes()
	}
	return bytes
}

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

func only(at site, s *step) *Span { return &Span{at.address, at.address + 1, []Row{{at.address, s}}} }

// read returns a span that holds a site.
func (s *source) read(e *objfile.ELF, at site) (found *Span, err error) {
	if s.own != nil && s.own.Covers(at.address) {
		found, err = s.own.Read(e, at.address)
	}
	if found == nil && err == nil {
		found, err = s.readNative(e, at)
	}
	if errors.Is(err, objfile.ErrMalformed) || err == nil && (len(found.Rows) == 0 || found.Rows[0].Start > at.address || at.address >= found.End) {
		return only(at, framePointerStep), nil
	}
	return found, err
}

func (s *source) readNative(e *objfile.ELF, at site) (*Span, error) {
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
	rows := make([]Row, 0, 64)
	err = f.Rows(func(start uint64, rule *cfi.Rule) { rows = append(rows, Row{start, s.steps.ofRule(rule)}) })
	return &Span{f.Start, f.End, append([]Row(nil), rows...)}, err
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
