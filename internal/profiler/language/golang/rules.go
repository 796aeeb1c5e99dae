//go:build linux && (amd64 || arm64)

package golang

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind/cfi"
)

// rules reads a program's pclntab.
type rules struct{ pclntab.Table }

// OpenRules implements unwind.RuleOpener.
func (*program) OpenRules(file *objfile.File, limit int) (unwind.Rules, error) {
	table, err := pclntab.Read(file)
	if err != nil || table.Bytes() > limit {
		return nil, err
	}
	return &rules{table}, nil
}

// methodOf knows the runtime's functions whose tables do not lead to their callers.
func methodOf(f pclntab.Function, machine elf.Machine) method {
	name, _ := f.Name()
	switch name {
	case "runtime.sigtramp":
		return byHandler
	case "runtime.sigreturn", "runtime.sigreturn__sigaction":
		return bySignalFrame
	case "runtime.asmcgocall", "runtime.systemstack":
		return toGoroutine
	case "runtime.mcall", "runtime.morestack":
		return toScheduler
	case "runtime.cgocallback":
		return toSystemStack
	case "runtime.asyncPreempt":
		return toPreempted
	case "crosscall2":
		return toC
	case "runtime.cgocallbackg":
		if machine == elf.EM_AARCH64 {
			return toCallback
		}
	}
	if f.Outermost() {
		return outermost
	}
	return byFrameSize
}

// Read implements unwind.Rules.
func (rs *rules) Read(e *objfile.ELF, address uint64) (*unwind.Span, error) {
	f, err := rs.FunctionAt(e, address)
	if err != nil {
		return nil, err
	}
	span := &unwind.Span{Start: f.Start, End: f.End}
	whole := func(how method) []unwind.Row { return []unwind.Row{{Start: f.Start, Rule: rule{method: how}}} }
	how := methodOf(f, e.Machine)
	if how == outermost || how == bySignalFrame || how == toGoroutine || how == toScheduler {
		span.Rows = whole(how)
		return span, nil
	}
	sizes, err := f.FrameSizes()
	switch usable := len(sizes) > 0 && len(sizes) <= cfi.MaxRows && (!f.SwitchesStack() || how == toSystemStack); {
	case len(sizes) == 0 && err == nil: // C that Go's own linker has put among Go's functions
		return nil, nil
	case !usable && (how == byHandler || how == toC):
		span.Rows = whole(deadEnd)
	case !usable:
		span.Rows = whole(byFramePointer)
	case e.Machine == elf.EM_X86_64:
		span.Rows = amd64Rows(f.Start, how, sizes)
	default:
		span.Rows = arm64Rows(f.Start, how, sizes)
	}
	slices.SortStableFunc(span.Rows, func(a, b unwind.Row) int { return cmp.Compare(a.Start, b.Start) })
	return span, err
}

func amd64Rows(start uint64, how method, sizes []pclntab.Step) (rows []unwind.Row) {
	for _, size := range sizes {
		r := rule{how, unwind.Frame{Size: size.Value}}
		if size.Value > 0 {
			r.frame.FP = -16
		}
		if how == toSystemStack && size.Value <= 8 {
			r.method = byFrameSize
		}
		rows = append(rows, unwind.Row{Start: start, Rule: r})
		start = size.End
	}
	return rows
}

func arm64Rows(start uint64, how method, sizes []pclntab.Step) (rows []unwind.Row) {
	// crosscall2 saves C's other registers before its frame record.
	const instruction, savingForC = 4, 12 * 4
	add := func(length uint64, how method, frame unwind.Frame) {
		rows = append(rows, unwind.Row{Start: start, Rule: rule{how, frame}})
		start += length
	}
	// Until the frame pointer is set, no stack has been switched.
	entering := how
	if how == toSystemStack || how == toCallback {
		entering = byFrameSize
	}
	entered := false
	for _, size := range sizes {
		frame := unwind.Frame{Size: size.Value, Link: -size.Value, FP: -size.Value - 8}
		switch {
		case size.Value == 0:
			add(0, entering, unwind.Frame{})
		case how == toC:
			if !entered {
				add(savingForC, how, unwind.Frame{Size: size.Value})
			}
			add(0, how, unwind.Frame{Size: size.Value, Link: -8, FP: -16})
		case !entered: // the frame is made, then the frame pointer is saved, and then it is set
			add(instruction, entering, unwind.Frame{Size: size.Value, Link: frame.Link})
			if entering != how {
				add(instruction, entering, frame)
			}
			fallthrough
		default:
			add(0, how, frame)
		}
		entered = entered || size.Value != 0
		start = size.End
	}
	return rows
}
