//go:build linux && (amd64 || arm64)

package unwind

import (
	"encoding/binary"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind/cfi"
)

// thread is the registers of one frame of a sampled thread, with the copies of its stacks.
type thread struct {
	*machine
	registers [cfi.Registers]uint64
	pc        uint64
	stacks    [2]bpf.Stack
	// interrupted is set where pc is the next instruction to run, and not a return address.
	interrupted bool
	// looseSP is set where the stack pointer is only known to be at or above its value.
	looseSP bool
	// missed is the last address that lay outside the copies.
	missed uint64
}

func (t *thread) start(s *bpf.Sample) {
	last := len(t.sampled) - 1
	for register, place := range t.sampled[:last] {
		t.registers[register] = s.Registers[place]
	}
	t.pc, t.stacks = s.Registers[t.sampled[last]], s.Stacks
	t.interrupted, t.looseSP, t.missed = true, false, 0
}

// address is in the frame's current instruction: a call may be its function's last.
func (t *thread) address() uint64 {
	if t.interrupted {
		return t.pc
	}
	return t.pc - 1
}

// Register implements cfi.Thread.
func (t *thread) Register(number uint64) (uint64, bool) {
	if number >= cfi.Registers {
		return 0, false
	}
	return t.registers[number], true
}

// Load implements cfi.Thread.
func (t *thread) Load(address uint64) (uint64, bool) {
	if s := t.stackAt(address); s != nil {
		return binary.LittleEndian.Uint64(s.Data[address-s.Start:]), true
	}
	t.missed = address
	return 0, false
}

func (t *thread) stackAt(address uint64) *bpf.Stack {
	for i := range t.stacks {
		if s := &t.stacks[i]; len(s.Data) >= 8 && address-s.Start <= uint64(len(s.Data)-8) {
			return s
		}
	}
	return nil
}

// missedBy reports whether the last failed read lay less than a distance past a guessed end.
func (t *thread) missedBy(distance uint64) bool {
	for _, s := range t.stacks {
		if len(s.Data) > 0 && s.End == bpf.Guessed && t.missed+7-(s.Start+uint64(len(s.Data))) < distance {
			return true
		}
	}
	return false
}

// atStartOfProcess is how the C library's start-up code is known where it has
// no rules to say so: no room is left on the stack for any other frame.
func (t *thread) atStartOfProcess() bool {
	const startUpBytes = 96
	for _, s := range t.stacks {
		if len(s.Data) > 0 && s.End == bpf.AtStartOfProcess && s.Start+uint64(len(s.Data))-t.registers[t.sp] <= startUpBytes {
			return true
		}
	}
	return false
}

// unwind moves to the caller's frame, or says how the stack ends.
func (t *thread) unwind(s *step) (end End, more bool) {
	// A frame can be as large as a stack, but a frame pointer far past the copy is more likely not one.
	const largestFrame, nearby = 64 << 20, 16 << 10
	reach := uint64(largestFrame)
	t.missed = 0
	switch {
	case s.method == outermost:
		return Complete, false
	case s.method == deadEnd:
		return Incomplete, false
	case s.method == bySignalFrame && !t.looseSP:
		more = t.leaveSignalFrame()
	case s.method == byGoHandler:
		// A signal that came outside any goroutine has nothing to lead back to.
		more = t.follow(s) && t.atSignalFrame() && t.leaveSignalFrame() && t.stackAt(t.registers[t.sp]) == &t.stacks[1]
		return Incomplete, more
	case s.method == byRule && (t.interrupted || !s.inGo):
		more = t.follow(s)
	case s.method == byCgoCall && t.registers[t.fp] == 0:
		more = t.returnToGoroutine()
	case s.inGo && t.registers[t.fp] == 0:
		// Go clears the frame pointer when it leaves a goroutine for the scheduler.
		return Complete, false
	default:
		if more = t.followFramePointer(); !s.inGo {
			reach = nearby
		}
	}
	if !more && t.atStartOfProcess() {
		return Complete, false
	}
	if !more && t.missedBy(reach) {
		return Truncated, false
	}
	return Incomplete, more
}

func (t *thread) follow(s *step) bool {
	cfa, ok := t.frameAddress(s)
	// Only a signal goes down the stack or to another, and only a leaf can have no frame.
	if sp := t.registers[t.sp]; !ok || !s.signal && (cfa < sp || cfa == sp && !t.interrupted) {
		return false
	}
	var values [cfi.Registers]uint64
	for i := range s.saved {
		r := &s.saved[i]
		if values[i], ok = t.value(&r.Recipe, cfa); !ok && r.register == s.link {
			return false
		}
	}
	t.registers[t.sp] = cfa
	for i := range s.saved {
		t.registers[s.saved[i].register] = values[i]
	}
	t.pc, t.interrupted, t.looseSP = t.registers[s.link]&t.addressMask, s.signal, false
	return true
}

func (t *thread) frameAddress(s *step) (uint64, bool) {
	if !t.looseSP || s.cfa.How != cfi.InRegister || s.cfa.Register != t.sp {
		return t.value(&s.cfa, 0)
	}
	// The frame pointer points at where the function saved its caller's.
	for _, r := range s.saved {
		if r.register == t.fp && r.How == cfi.AtOffset {
			return t.registers[t.fp] - uint64(r.Offset), true
		}
	}
	return 0, false
}

func (t *thread) value(r *cfi.Recipe, cfa uint64) (uint64, bool) {
	switch r.How {
	case cfi.AtOffset:
		return t.Load(cfa + uint64(r.Offset))
	case cfi.IsOffset:
		return cfa + uint64(r.Offset), true
	case cfi.InRegister:
		return t.registers[r.Register] + uint64(r.Offset), true
	case cfi.IsExpression:
		return cfi.Evaluate(r.Expression, cfa, t)
	case cfi.AtExpression:
		if address, ok := cfi.Evaluate(r.Expression, cfa, t); ok {
			return t.Load(address)
		}
	}
	return 0, false
}

func (t *thread) followFramePointer() bool {
	fp, sp := t.registers[t.fp], t.registers[t.sp]
	// On arm64, Go keeps a frame's record one word below its stack pointer.
	if fp%8 != 0 || fp+8 < sp && t.stackAt(fp) == t.stackAt(sp) {
		return false
	}
	caller, ok1 := t.Load(fp)
	link, ok2 := t.Load(fp + 8)
	if !ok1 || !ok2 {
		return false
	}
	t.registers[t.fp], t.registers[t.sp], t.registers[t.link] = caller, fp+16, link
	// On arm64 the record can be anywhere in its frame.
	t.pc, t.interrupted, t.looseSP = link&t.addressMask, false, t.hasLinkRegister()
	return true
}

// returnToGoroutine serves arm64, where a call to C clears the frame pointer.
// The second copy is from the goroutine's saved stack pointer, which has the frame's record just below it.
func (t *thread) returnToGoroutine() bool {
	goroutine := &t.stacks[1]
	if !t.hasLinkRegister() || len(goroutine.Data) == 0 || goroutine.End == bpf.Guessed {
		return false
	}
	t.registers[t.fp] = goroutine.Start + bpf.RedZone - 8
	return t.followFramePointer()
}

// leaveByLink returns from a leaf to the address in the link register, unless its frame record says the same.
func (t *thread) leaveByLink() bool {
	link := t.registers[t.link] & t.addressMask
	if recorded, _ := t.Load(t.registers[t.fp] + 8); recorded&t.addressMask == link {
		return false
	}
	t.pc, t.interrupted, t.looseSP = link, false, true
	return true
}

// atSignalFrame tells the kernel's call of a handler from another handler's: the frame names the stack that it is on.
func (t *thread) atSignalFrame() bool {
	frame := t.registers[t.sp]
	start, _ := t.Load(frame + 8*uint64(t.alternateStack))
	size, _ := t.Load(frame + 8*uint64(t.alternateStack+2))
	return frame-start < size && frame-start < 1<<20
}

func (t *thread) leaveSignalFrame() bool {
	frame, last := t.registers[t.sp], len(t.signalled)-1
	pc, ok := t.Load(frame + 8*uint64(t.signalled[last]))
	for register, place := range t.signalled[:last] {
		t.registers[register], _ = t.Load(frame + 8*uint64(place))
	}
	t.pc, t.interrupted = pc, true
	return ok
}
