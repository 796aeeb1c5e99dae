//go:build linux && (amd64 || arm64)

package unwind

import (
	"cmp"
	"runtime"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/filecache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
)

// The names of code that has no file, and of the marks that end a stack early.
const (
	Anonymous      = "[anonymous]"
	Unknown        = "[unknown]"
	OtherNamespace = "[other pid namespace]"
	TruncatedMark  = "[truncated]"
	IncompleteMark = "[incomplete]"
	vdso           = "[vdso]"
)

// MaxFrames is the depth at which a user stack is cut.
const MaxFrames = 512

// End says how a user stack ends.
type End uint8

const (
	// NoUserStack is a sample of a kernel thread, or of a process in exec or exit.
	NoUserStack End = iota
	// Complete reaches the entry point of its thread or goroutine.
	Complete
	// Truncated passed the limit of frames or of bytes.
	Truncated
	// Incomplete has a frame whose caller could not be found.
	Incomplete
	// Unchecked was walked by the kernel, and is not known to reach its entry point.
	Unchecked
	// Ends is how many there are.
	Ends
)

// Stack is one sample, walked.
type Stack struct {
	// Frames lists the leaf first, and is valid until the next Walk.
	Frames     []uint32
	Executable string
	End        End
	// Process is nil if there is no user stack, or it is outside the pid namespace.
	Process *process.Process
	// Hints is what later samples of the process should be taken with.
	Hints bpf.Hints
	// Native describes the user frames, which begin at Frames[FirstUser]. Code lists their mappings, again each time that one is entered.
	Native    []Native
	FirstUser int
	Code      []Code
}

// Native is where a user frame was in its process.
type Native struct {
	// SP is zero where the kernel walked the stack.
	Address, SP uint64
	// Code is an index into Stack.Code.
	Code int
}

// Code is a mapping that a stack goes through.
type Code struct {
	Mapping *process.Mapping
	// File is nil if there is none, or it could not be opened.
	File   *objfile.File
	module uint32
}

// Walker adds samples' frames to one table at a time.
type Walker struct {
	processes *process.Table
	files     *objfile.Files
	steps     steps
	thread    thread
	stack     Stack

	table  *aggregate.Table
	kernel uint64
	known  map[*process.Mapping]module
	// stepOf holds the steps of the table's frames, so that a frame costs one look-up.
	stepOf []*step
}

// NewWalker returns a Walker that needs a call of Use before it walks.
func NewWalker(processes *process.Table, files *objfile.Files, cache *filecache.Cache) *Walker {
	m := machines[runtime.GOARCH]
	return &Walker{
		processes: processes, files: files, known: map[*process.Mapping]module{},
		steps: steps{machine: m, cache: cache, guard: files.Guard()}, thread: thread{machine: m},
	}
}

// Use directs later frames to an empty table.
func (w *Walker) Use(table *aggregate.Table) {
	w.table = table
	w.kernel = uint64(table.Modules.Index(aggregate.Module{Kind: aggregate.Kernel}))
	clear(w.known)
	clear(w.stepOf)
	w.stepOf = w.stepOf[:0]
}

// Walk returns a sample's stack, which is valid until the next call.
func (w *Walker) Walk(s *bpf.Sample) *Stack {
	stack := &w.stack
	*stack = Stack{Frames: stack.Frames[:0], Hints: s.Hints, Native: stack.Native[:0], Code: stack.Code[:0]}
	w.walkKernel(s.Kernel)
	stack.FirstUser = len(stack.Frames)
	switch {
	case !s.HasUserStack():
		stack.Executable = w.processes.Executable(s.PID, s.StartTime)
	case s.PID == 0:
		w.addNamed(OtherNamespace)
		stack.End = Unchecked
	default:
		w.walkUser(s)
	}
	if len(stack.Frames) == 0 {
		w.addNamed(Unknown)
	}
	return stack
}

func (w *Walker) walkUser(s *bpf.Sample) {
	if s.NewProgram {
		w.processes.Loading(s.PID)
	}
	p := w.processes.Sampled(s.PID, s.TID, process.Image{StartTime: s.StartTime, ExecCount: s.ExecCount}, s.Time)
	w.stack.Process, w.stack.Executable = p, p.Executable
	if s.NewProgram {
		w.openAhead(s, p)
	}
	place := place{sample: s, process: p}
	if len(s.User) > 0 {
		w.stack.End = w.walkListed(&place)
	} else {
		w.stack.End = w.walkCopy(&place)
	}
	switch {
	case w.stack.End == Truncated:
		w.addNamed(TruncatedMark)
	case place.frames == 0:
		w.addNamed(Unknown)
	case w.stack.End != Complete:
		w.addNamed(IncompleteMark)
	}
}

// callSite moves a return address back into the call, which may be its function's last instruction.
func callSite(stack []uint64, i int) uint64 {
	if i == 0 {
		return stack[0]
	}
	return stack[i] - 1
}

func (w *Walker) walkKernel(stack []uint64) {
	for i := range stack {
		address := callSite(stack, i)
		if m := w.processes.KernelCode(address); m != nil {
			program := w.table.Modules.Index(aggregate.Module{Kind: aggregate.KernelProgram, Name: m.Source.Path})
			w.add(uint64(program), address-m.Start)
		} else {
			w.add(w.kernel, address)
		}
	}
	if len(stack) == bpf.MaxListedFrames {
		w.addNamed(TruncatedMark)
	}
}

// place is how far the walk of a user stack has come.
type place struct {
	sample  *bpf.Sample
	process *process.Process
	mapping *process.Mapping
	module  module
	frames  int
}

// enter adds the frame at an address, unless no code is mapped there. Then the
// address was not a return address, and nothing further can be trusted.
func (w *Walker) enter(at *place, address, sp uint64) (frame uint32, ok bool) {
	if m := at.mapping; m == nil || address < m.Start || address >= m.End {
		if at.mapping = at.process.Find(address); at.mapping == nil {
			return 0, false
		}
		at.module = w.moduleOf(at.mapping, at.sample, at.process)
		w.stack.Code = append(w.stack.Code, Code{at.mapping, at.module.file, at.module.index})
	}
	w.stack.Native = append(w.stack.Native, Native{address, sp, len(w.stack.Code) - 1})
	var offset uint64
	if at.frames++; at.module.hasOffsets {
		offset = address - at.mapping.Start + at.mapping.Offset
	}
	return w.add(uint64(at.module.index), offset), true
}

// walkListed takes the frames that the kernel found. It does not say why it stopped, so only the last frame's own rule can.
func (w *Walker) walkListed(at *place) End {
	var last uint32
	for i := range at.sample.User {
		frame, ok := w.enter(at, callSite(at.sample.User, i), 0)
		if !ok {
			return Unchecked
		}
		last = frame
	}
	switch {
	case w.stepAt(last, at.module.file, at.frames > 1).method == outermost:
		return Complete
	case at.frames == bpf.MaxListedFrames:
		return Truncated
	default:
		return Unchecked
	}
}

func (w *Walker) walkCopy(at *place) End {
	t, hints := &w.thread, &w.stack.Hints
	t.start(at.sample)
	for at.frames < MaxFrames {
		frame, ok := w.enter(at, t.address(), t.registers[t.sp])
		if !ok && at.frames > 0 && t.atStartOfProcess() {
			return Complete
		} else if !ok {
			return Incomplete
		}
		s := w.stepAt(frame, at.module.file, !t.interrupted)
		if s.inGo && !hints.RunsGo {
			hints.RunsGo, hints.GoroutineOffset = true, s.goroutineOffset
		}
		if s == framePointerStep && t.interrupted && w.leftVDSO(at.mapping) {
			continue
		}
		if end, more := t.unwind(s); !more {
			// Go's stacks are found exactly once it is known to be Go.
			hints.DeepStacks = hints.DeepStacks || end == Truncated && hints.RunsGo == at.sample.Hints.RunsGo
			return end
		}
	}
	return Truncated
}

// leftVDSO keeps the caller of a frameless leaf in arm64's vDSO, which has no
// rules. It calls nothing outside itself, so a link to there is a true one.
func (w *Walker) leftVDSO(m *process.Mapping) bool {
	t := &w.thread
	return t.hasLinkRegister() && m.Source.Path == vdso && t.registers[t.link]&t.addressMask-m.Start >= m.End-m.Start && t.leaveByLink()
}

func (w *Walker) stepAt(frame uint32, file *objfile.File, inCall bool) *step {
	if file == nil {
		return framePointerStep
	}
	for len(w.stepOf) <= int(frame) {
		w.stepOf = append(w.stepOf, nil)
	}
	if w.stepOf[frame] == nil {
		w.stepOf[frame] = w.steps.at(file, w.table.Frames.Items[frame].Address, inCall)
	}
	return cmp.Or(w.stepOf[frame], framePointerStep)
}

func (w *Walker) addNamed(name string) {
	w.add(uint64(w.table.Modules.Index(aggregate.Module{Kind: aggregate.UserOther, Name: name})), 0)
}

func (w *Walker) add(module, address uint64) uint32 {
	frame := w.table.Frames.Index(aggregate.Frame{Module: module, Address: address})
	w.stack.Frames = append(w.stack.Frames, frame)
	return frame
}
