//go:build linux && (amd64 || arm64)

package golang

import (
	"cmp"
	"debug/elf"
	"runtime"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind/cfi"
)

// method is how a function's caller is found.
type method uint8

const (
	// byFrameSize is needed only where a function was interrupted: once it has made a call, its frame pointer is set.
	byFrameSize method = iota
	byFramePointer
	bySignalFrame
	// byCgoCall is byFramePointer for the function through which Go calls C.
	byCgoCall
	// byHandler is byFrameSize, and then bySignalFrame, for the function in which Go takes signals.
	byHandler
	outermost
	deadEnd
)

// rule is how to get from an address in Go code to its caller.
type rule struct {
	method method
	frame  unwind.Frame
}

// Step implements unwind.Stepper.
func (r rule) Step(c *unwind.Cursor) unwind.Outcome {
	switch {
	case r.method == outermost:
		return unwind.Outermost
	case r.method == deadEnd:
		return unwind.DeadEnd
	case r.method == bySignalFrame:
		return c.StepFromSignal()
	case r.method == byHandler:
		// A signal that came outside any goroutine has nothing to lead back to.
		if c.LeaveFrame(r.frame) && c.AtSignalFrame() && c.LeaveSignalFrame() && c.StackAt(c.SP()) == c.Stack(1) {
			return unwind.Stepped
		}
		return unwind.DeadEnd
	case r.method == byFrameSize && c.Interrupted():
		return unwind.SteppedIf(c.LeaveFrame(r.frame))
	case c.FP() != 0:
		return unwind.SteppedIf(c.FollowFramePointer())
	case r.method == byCgoCall:
		return unwind.SteppedIf(returnToGoroutine(c))
	default:
		// Go clears the frame pointer when it leaves a goroutine for the scheduler.
		return unwind.Outermost
	}
}

// returnToGoroutine serves arm64, where a call to C clears the frame pointer.
// The second copy is from the goroutine's saved stack pointer, which has the frame's record just below it.
func returnToGoroutine(c *unwind.Cursor) bool {
	goroutine := c.Stack(1)
	if runtime.GOARCH != "arm64" || len(goroutine.Data) == 0 || goroutine.End == bpf.Guessed {
		return false
	}
	c.SetFP(goroutine.Start + bpf.RedZone - 8)
	return c.FollowFramePointer()
}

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
func methodOf(f pclntab.Function) method {
	const trampolineBytes = 32
	var name string
	if f.Outermost() || f.SwitchesStack() || f.End-f.Start <= trampolineBytes {
		name, _ = f.Name()
	}
	switch {
	case name == "runtime.sigtramp":
		return byHandler
	case name == "runtime.sigreturn" || name == "runtime.sigreturn__sigaction":
		return bySignalFrame
	case name == "runtime.asmcgocall":
		return byCgoCall
	case f.Outermost():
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
	add := func(start uint64, r rule) { span.Rows = append(span.Rows, unwind.Row{Start: start, Rule: r}) }
	how := methodOf(f)
	if how == outermost || how == bySignalFrame {
		add(f.Start, rule{method: how})
		return span, nil
	}
	sizes, err := f.FrameSizes()
	if f.SwitchesStack() || len(sizes) == 0 || len(sizes) > cfi.MaxRows {
		add(f.Start, rule{method: withoutSizes(how)})
		return span, err
	}
	if how == byCgoCall {
		how = byFrameSize
	}
	start, entered := f.Start, false
	for _, size := range sizes {
		frame := unwind.Frame{Size: size.Value}
		switch {
		case size.Value == 0:
		case e.Machine == elf.EM_X86_64:
			frame.FP = -16
		default:
			frame.Link = -size.Value
			if !entered { // the frame pointer is saved one instruction after the frame is made
				add(start, rule{how, frame})
				start, entered = start+4, true
			}
			frame.FP = -size.Value - 8
		}
		add(start, rule{how, frame})
		start = size.End
	}
	slices.SortStableFunc(span.Rows, func(a, b unwind.Row) int { return cmp.Compare(a.Start, b.Start) })
	return span, err
}

// withoutSizes is what is left of a method where the frame's size is not known.
func withoutSizes(how method) method {
	switch how {
	case byCgoCall:
		return byCgoCall
	case byHandler:
		return deadEnd
	default:
		return byFramePointer
	}
}
