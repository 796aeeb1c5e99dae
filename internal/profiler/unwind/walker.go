//go:build linux && (amd64 || arm64)

package unwind

import (
	"runtime"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
)

// Runtimes is how runtimes take part in a walk.
type Runtimes interface {
	// Enter is told of each mapping that the walk comes to, before its first frame. It returns the runtime that has
	// rules in its file, and what to ask before any rule. Either may be nil. It may leave a read pending.
	Enter(Code) (RuleOpener, Stepper)
}

// Walker walks one sample at a time.
type Walker struct {
	processes *process.Table
	files     *objfile.Files
	runtimes  Runtimes
	steps     steps
	cursor    Cursor
	stack     Stack
	// trial is room for a step that may not be taken.
	trial Cursor
	// generated is that of the sample in hand, once it has been needed.
	generated *generatedRules
}

// NewWalker returns a Walker that keeps the rules that it has read in a cache.
func NewWalker(processes *process.Table, files *objfile.Files, rules *cache.Cache, runtimes Runtimes) *Walker {
	m := machines[runtime.GOARCH]
	return &Walker{processes: processes, files: files, runtimes: runtimes, steps: steps{machine: m, cache: rules}, cursor: Cursor{machine: m}}
}

// View returns what a sample's process has mapped. Samples must be given to it in time order with the side-band records.
func (w *Walker) View(s *bpf.Sample) process.View {
	if !s.HasUserStack() || s.PID == 0 {
		return process.View{Executable: w.processes.Executable(s.PID, s.StartTime)}
	}
	if s.NewProgram {
		w.processes.Loading(s.PID)
	}
	return w.processes.Sampled(s.PID, process.Image{StartTime: s.StartTime, ExecCount: s.ExecCount}, s.Time)
}

// Complete reads what a sample's view lacks from /proc. It may leave that read pending.
func (w *Walker) Complete(s *Input) { w.processes.Complete(&s.View, s.TID, s.Fetcher) }

// Walk returns the stack of a sample whose view is complete.
func (w *Walker) Walk(s *Input) *Stack {
	stack := &w.stack
	*stack = Stack{Frames: stack.Frames[:0], Native: stack.Native[:0], Code: stack.Code[:0]}
	w.walkKernel(s)
	stack.FirstUser = len(stack.Frames)
	switch {
	case !s.HasUserStack():
	case s.PID == 0:
		w.addMark(s.Table, OtherNamespace)
		stack.End = Unchecked
	default:
		w.walkUser(s)
	}
	if len(stack.Frames) == 0 && !s.Fetcher.Pending() {
		w.addMark(s.Table, Unknown)
	}
	return stack
}

func (w *Walker) walkUser(s *Input) {
	if s.NewProgram {
		w.survey(s)
	}
	at := position{Input: s}
	if len(s.User) > 0 {
		w.stack.End = w.walkListed(&at)
	} else {
		w.stack.End = w.walkCopy(&at)
	}
	// The stack may have broken off before a runtime's code.
	if w.stack.End != Complete && !s.View.Process.Surveyed && !s.Fetcher.Pending() {
		w.survey(s)
	}
	switch {
	case s.Fetcher.Pending():
	case w.stack.End == Truncated:
		w.addMark(s.Table, TruncatedMark)
	case len(w.stack.Native) == 0:
		w.addMark(s.Table, Unknown)
	case w.stack.End != Complete:
		w.addMark(s.Table, IncompleteMark)
	}
}

// callSite moves a return address back into the call, which may be its function's last instruction.
func callSite(stack []uint64, i int) uint64 {
	if i == 0 {
		return stack[0]
	}
	return stack[i] - 1
}

func (w *Walker) walkKernel(s *Input) {
	for i := range s.Kernel {
		address := callSite(s.Kernel, i)
		if m := w.processes.KernelCode(address); m != nil {
			program := s.Table.Modules.Index(aggregate.Module{Kind: aggregate.KernelProgram, Name: m.Source.Path})
			w.add(s.Table, uint64(program), address-m.Start)
		} else {
			w.add(s.Table, s.Table.kernel, address)
		}
	}
	if len(s.Kernel) == bpf.MaxListedFrames {
		w.addMark(s.Table, TruncatedMark)
	}
}

// position is the mapping that the walk of a user stack is in.
type position struct {
	*Input
	mapping *process.Mapping
	module  module
	// These are the runtimes', or nil.
	opener  RuleOpener
	stepper Stepper
}

// enter adds a frame, unless a read is pending or no code is mapped at its address.
// Then that was not a return address, and nothing further can be trusted.
func (w *Walker) enter(at *position, native Native) (frame uint32, ok bool) {
	if m := at.mapping; m == nil || !m.Holds(native.Address) || m.Copy != nil {
		at.mapping = w.find(at.Input, native.Address)
		if at.mapping == nil || !w.enterMapping(at) {
			return 0, false
		}
	}
	native.Code = len(w.stack.Code) - 1
	w.stack.Native = append(w.stack.Native, native)
	var offset uint64
	if at.module.hasOffsets {
		offset = native.Address - at.mapping.Start + at.mapping.Offset
	}
	return w.add(at.Table, uint64(at.module.index), offset), true
}

func (w *Walker) enterMapping(at *position) bool {
	if at.Fetcher.Pending() {
		return false
	}
	at.module = w.moduleOf(at.Input, at.mapping)
	if at.Fetcher.Pending() {
		return false
	}
	// Whatever generated this code is in one of the process's files.
	if at.module.file == nil && at.mapping.Source.Inode == 0 && !at.View.Process.Surveyed {
		w.survey(at.Input)
	}
	code := Code{at.mapping, at.module.file, at.module.index}
	w.stack.Code = append(w.stack.Code, code)
	at.opener, at.stepper = w.runtimes.Enter(code)
	return !at.Fetcher.Pending()
}

// walkListed takes the frames that the kernel found. It does not say why it stopped, so only the last frame's own rule can.
func (w *Walker) walkListed(at *position) End {
	var last uint32
	for i := range at.User {
		frame, ok := w.enter(at, Native{Address: callSite(at.User, i)})
		if !ok {
			return Unchecked
		}
		last = frame
	}
	w.cursor.startBlind()
	rule := w.ruleAt(at, last, len(at.User) > 1)
	switch {
	case rule != nil && rule.Step(&w.cursor) == Outermost:
		return Complete
	case len(at.User) == bpf.MaxListedFrames:
		return Truncated
	default:
		return Unchecked
	}
}

func (w *Walker) walkCopy(at *position) End {
	c := &w.cursor
	c.start(at.Sample)
	w.generated = nil
	for len(w.stack.Native) < MaxFrames {
		frame, ok := w.enter(at, Native{Address: c.Address(), SP: c.SP(), FP: c.FP()})
		if !ok && len(w.stack.Native) > 0 && c.atStartOfProcess() {
			return Complete
		} else if !ok {
			return Incomplete
		}
		outcome := w.step(at, frame)
		switch {
		case at.Fetcher.Pending() || outcome == DeadEnd:
			return Incomplete
		case outcome == Outermost:
			return Complete
		case outcome != Stepped:
			return w.endOfFailure()
		}
	}
	return Truncated
}

func (w *Walker) step(at *position, frame uint32) Outcome {
	c := &w.cursor
	c.missed, c.guessing = 0, false
	if at.stepper != nil {
		if outcome := at.stepper.Step(c); outcome != Declined {
			return outcome
		}
	}
	if at.module.file == nil && IsGenerated(at.mapping.Source) {
		return w.stepGenerated(at.Input, at.mapping)
	}
	rule := w.ruleAt(at, frame, !c.interrupted)
	if rule == nil {
		return w.stepWithoutRules(at.Input, at.mapping)
	}
	if c.interrupted && rule == Stepper(framePointerStep) && w.leftVDSO(at.mapping) {
		return Stepped
	}
	return rule.Step(c)
}

func (w *Walker) endOfFailure() End {
	if w.cursor.atStartOfProcess() {
		return Complete
	}
	short := w.cursor.missedCopy()
	if short == nil {
		return Incomplete
	}
	w.stack.Deep = short.End == bpf.Guessed
	return Truncated
}

// leftVDSO keeps the caller of a frameless leaf in arm64's vDSO, which has no
// rules. It calls nothing outside itself, so a link to there is a true one.
func (w *Walker) leftVDSO(m *process.Mapping) bool {
	c := &w.cursor
	return c.hasLinkRegister() && m.Source.Path == vdso && c.registers[c.link]&c.addressMask-m.Start >= m.End-m.Start && c.leaveByLink()
}

// ruleAt returns nil if the file cannot be read.
func (w *Walker) ruleAt(at *position, frame uint32, inCall bool) Stepper {
	if at.module.file == nil {
		return nil
	}
	table := at.Table
	for len(table.ruleOf) <= int(frame) {
		table.ruleOf = append(table.ruleOf, nil)
	}
	if table.ruleOf[frame] == nil {
		table.ruleOf[frame] = w.steps.at(at.Fetcher, at.module.file, at.opener, table.Frames.Items[frame].Address, inCall)
	}
	return table.ruleOf[frame]
}

func (w *Walker) addMark(table *Table, name string) {
	w.stack.Frames = append(w.stack.Frames, table.Mark(name))
}

func (w *Walker) add(table *Table, module, address uint64) uint32 {
	frame := table.Frames.Index(aggregate.Frame{Module: module, Address: address})
	w.stack.Frames = append(w.stack.Frames, frame)
	return frame
}
