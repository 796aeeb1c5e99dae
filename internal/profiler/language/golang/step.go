//go:build linux && (amd64 || arm64)

package golang

import (
	"runtime"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

const onARM64 = runtime.GOARCH == "arm64"

// method is how a function's caller is found.
type method uint8

const (
	// byFrameSize is needed only where a function was interrupted: once it has made a call, its frame pointer is set.
	byFrameSize method = iota
	byFramePointer
	bySignalFrame
	// byHandler is byFrameSize, and then bySignalFrame, for the function in which Go takes signals.
	byHandler
	// toGoroutine is for the functions through which a goroutine calls C, or the runtime, on the system stack.
	toGoroutine
	// toScheduler is for the functions that leave a goroutine behind, to be run by any thread.
	toScheduler
	// toPreempted is for the function that a signal handler makes a goroutine call, from any instruction.
	toPreempted

	// C calls Go through three functions, which have these methods, from the callee to the caller.
	// The first is needed on arm64 alone.
	toCallback
	toSystemStack
	toC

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
	switch r.method {
	case byFrameSize, byFramePointer:
		if r.method == byFrameSize && c.Interrupted() {
			return unwind.SteppedIf(c.LeaveFrame(r.frame))
		}
		return followFramePointer(c)
	case bySignalFrame:
		return c.StepFromSignal()
	case byHandler:
		if c.LeaveFrame(r.frame) && c.AtSignalFrame() && c.LeaveSignalFrame() && c.StackAt(c.SP()) != nil {
			return unwind.Stepped
		}
	case toGoroutine:
		return unwind.SteppedIf(returnToGoroutine(c))
	case toScheduler:
		// Old releases leave the frame pointer at the goroutine's stack. One that is in a copy is that of a switch still under way.
		if c.Interrupted() && c.StackAt(c.FP()) != nil {
			return followFramePointer(c)
		}
		return unwind.Outermost
	case toCallback:
		return unwind.SteppedIf(leaveExactly(c, r.frame))
	case toPreempted:
		return unwind.SteppedIf(leaveExactly(c, r.frame) && returnToPreempted(c))
	case toSystemStack:
		return unwind.SteppedIf(returnToSystemStack(c, uint64(r.frame.Size)))
	case toC:
		return unwind.SteppedIf(c.LeaveFrame(r.frame))
	case outermost:
		return unwind.Outermost
	case deadEnd:
	}
	return unwind.DeadEnd
}

func followFramePointer(c *unwind.Cursor) unwind.Outcome {
	if c.FP() == 0 {
		return unwind.Outermost
	}
	return unwind.SteppedIf(c.FollowFramePointer())
}

// leaveExactly also finds the caller's stack pointer, which a frame pointer does not give on arm64.
func leaveExactly(c *unwind.Cursor, frame unwind.Frame) bool {
	if onARM64 && !c.Interrupted() {
		c.Return(c.PC(), c.FP()+8, c.FP())
	}
	return c.LeaveFrame(frame)
}

// returnToPreempted lets a function that has no frame be left by its size. On arm64 the handler has pushed its link register.
func returnToPreempted(c *unwind.Cursor) bool {
	if !onARM64 {
		c.Interrupt(c.SP(), 0)
		return true
	}
	link, ok := c.Load(c.SP())
	c.Interrupt(c.SP()+16, link)
	return ok
}

// returnToGoroutine cannot always follow the frame pointer. On arm64 a call to C replaces it,
// and a callback may have moved the goroutine's stack. It then goes on where that stack's copy starts.
func returnToGoroutine(c *unwind.Cursor) bool {
	here, recorded := c.StackAt(c.SP()), c.StackAt(c.FP())
	fp := c.FP()
	// Called on the system stack, arm64's asmcgocall stays there, and puts its stack pointer in the place of its caller's frame pointer.
	if saved, _ := c.Load(fp); onARM64 && recorded == here && saved == fp+8 {
		const size = 16
		pc, ok := c.Load(fp + 8)
		c.Return(pc, fp+8+size, fp+size)
		return ok
	}
	if recorded != nil && (!onARM64 || recorded != here || fp+8 == c.SP()) {
		return c.FollowFramePointer()
	}
	for i := bpf.MaxStacks - 1; i >= 0; i-- {
		goroutine := c.Stack(i)
		if goroutine == here || len(goroutine.Data) == 0 {
			continue
		}
		record := goroutine.Start + bpf.RedZone
		if onARM64 {
			record -= 8
		}
		c.SetFP(record)
		return c.FollowFramePointer()
	}
	return false
}

// returnToSystemStack leaves runtime.cgocallback, which has a frame of one size on both stacks. Its frame pointer is of the one on the system stack.
// The goroutine's copy is cut to start after the other, which is where returnToGoroutine has to go on if Go had called that C code.
func returnToSystemStack(c *unwind.Cursor, size uint64) bool {
	fp, end := c.FP(), c.SP()+size
	if !onARM64 {
		end += 8
	}
	if goroutine := c.StackAt(c.SP()); goroutine != nil && goroutine != c.StackAt(fp) {
		if walked := end - bpf.RedZone - goroutine.Start; walked < uint64(len(goroutine.Data)) {
			goroutine.Start += walked
			goroutine.Data = goroutine.Data[walked:]
		}
	}
	if !c.FollowFramePointer() {
		return false
	}
	if onARM64 {
		c.Return(c.PC(), fp+8+size, c.FP())
	}
	return true
}
