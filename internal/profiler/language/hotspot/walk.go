//go:build linux && (amd64 || arm64)

package hotspot

import (
	"encoding/binary"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind/cfi"
)

// place is the registers of a frame, and how it was come to.
type place struct {
	pc, sp, fp uint64
	arrival
}

type arrival uint8

const (
	// sampled can be at any instruction, and has all its registers.
	sampled arrival = iota
	// fromNative has called native code or a stub. The VM keeps no record of most such calls.
	fromNative
	// fromJava has called a method, so it is at a call that the VM has a record of.
	fromJava
)

// frame is one frame on the stack. It has a blob unless it is interpreted, or only a mark.
type frame struct {
	blob *blob
	// scope is the innermost of a compiled frame.
	scope *scope
	// These are of an interpreted frame.
	method *method
	bci    int32
	// mark stands for what could not be read. With a scope, that is the methods which may be inlined in it.
	mark string
	// entry is set for the stub through which the VM calls Java.
	entry bool
	// doubted is set for code that was first seen after the sample, until it is known to fit its caller.
	doubted bool
}

// place returns the method and the bytecode that the frame is at, if known.
func (f *frame) place() (*method, int32) {
	if f.scope != nil {
		return f.scope.method, f.scope.bci
	}
	return f.method, f.bci
}

// callee returns the name under which the frame was called, or nothing if it is no method's.
func (f *frame) callee() string {
	switch {
	case f.scope != nil:
		return f.blob.outermost.method.name
	case f.method != nil:
		return f.method.name
	default:
		return ""
	}
}

// walker walks one run of frames in the code cache. It holds the VM's lock.
type walker struct {
	vm *vm
	// reader is nil except in a read. Without it, what is not known is noted as lacking, and taken not to be there.
	reader *reader
	// informed is set once a read has been made for this walk, so that what is still lacking is truly not there.
	informed bool

	time      uint64
	stack     bpf.Stack
	start     place
	registers [cfi.Registers]uint64
	// room is how many frames it may add.
	room int

	frames []frame
	// end is the native caller, if the outcome is Stepped, and pastCopy the word that was not in the copy, if it is Failed.
	outcome  unwind.Outcome
	end      place
	pastCopy uint64
	lacking  bool
	// probing is set while a guess is tested, in which no other may be made.
	probing bool
	// probes counts the guesses.
	probes int
}

func (w *walker) walk() {
	w.frames, w.outcome, w.lacking, w.probes = w.frames[:0], unwind.DeadEnd, false, 0
	for at := w.start; len(w.frames) < w.room; {
		callee := len(w.frames) - 1
		w.pastCopy = 0
		next, ok := w.step(at)
		if at.arrival == fromJava && callee >= 0 {
			w.judge(callee)
		}
		if !ok && w.pastCopy == 0 && len(w.frames) == callee+1 {
			w.frames = append(w.frames, frame{mark: UnverifiedMark})
			next, ok = w.skip(at)
		}
		switch {
		case !ok && w.pastCopy != 0:
			w.outcome = unwind.Failed
			return
		case !ok || next.sp < at.sp || next.sp == at.sp && at.arrival != sampled:
			return
		case !w.vm.code.has(next.pc):
			if next.arrival == fromNative {
				w.outcome, w.end = unwind.Stepped, next
			}
			return
		}
		at = next
	}
	w.frames = append(w.frames, frame{mark: TruncatedMark})
}

// judge lifts the doubt from a frame if its caller bears it out.
func (w *walker) judge(i int) {
	if f := &w.frames[i]; f.doubted && i+1 < len(w.frames) {
		f.doubted = !w.calls(&w.frames[i+1], f.callee())
	}
}

// calls reports whether a frame may be calling a method of some name.
func (w *walker) calls(caller *frame, callee string) bool {
	m, bci := caller.place()
	switch {
	case callee == "" || m == nil:
		return true
	case m.isNative():
		return m.name == enterSpecial
	case bci == noBCI:
		return true
	}
	name, known := m.calls[bci]
	if !known && w.reader != nil {
		name = w.vm.readCall(w.reader, m, bci)
	}
	w.lacking = w.lacking || name == ""
	return name == callee || name == anyMethod || name == ""
}

func (w *walker) load(address uint64) (uint64, bool) {
	if offset := address - w.stack.Start; len(w.stack.Data) >= 8 && offset <= uint64(len(w.stack.Data)-8) {
		return binary.LittleEndian.Uint64(w.stack.Data[offset:]), true
	}
	if address > w.stack.Start && !w.probing {
		w.pastCopy = address
	}
	return 0, false
}

// record returns the caller whose frame pointer and return address are just below its stack pointer.
func (w *walker) record(sp uint64, how arrival) (place, bool) {
	fp, ok1 := w.load(sp - 16)
	pc, ok2 := w.load(sp - 8)
	return place{pc & w.vm.addressMask, sp, fp, how}, ok1 && ok2
}

// step adds the frame at a place, unless there is none to be found there, and returns its caller.
func (w *walker) step(at place) (place, bool) {
	if w.vm.interpreter.has(at.pc) {
		return w.stepInterpreter(at)
	}
	b := w.blobAt(at.pc)
	switch {
	case b == nil:
		return place{}, false
	case b.stub != nil:
		return w.stepStub(b, at)
	default:
		return w.stepCompiled(b, at)
	}
}

func (w *walker) blobAt(address uint64) *blob {
	b := w.vm.knownBlob(address)
	if b != nil && b.checked < w.time {
		w.vm.schedule(b)
		if w.reader != nil {
			w.vm.check(w.reader)
		}
	}
	if b != nil && !b.gone {
		return b
	}
	if w.reader == nil {
		w.lacking = true
		return nil
	}
	b = w.vm.readBlob(w.reader, address)
	if b != nil {
		w.vm.add(b)
		w.vm.schedule(b)
	}
	return b
}

func (w *walker) stepCompiled(b *blob, at place) (place, bool) {
	// Deoptimisation puts a handler in the return address's place, and keeps the real one in the frame.
	if at.arrival != sampled && (at.pc == b.deopt[0] || at.pc == b.deopt[1]) {
		at.pc, _ = w.load(at.sp + b.originalPC)
	}
	// A point follows its instruction, so the one at a sampled address is of what has already run.
	from := at.pc
	if at.arrival == sampled {
		from++
	}
	next, exact := b.pointFrom(from)
	exact = exact && at.arrival != sampled
	if !b.has(at.pc) || at.arrival == fromJava && !exact && b.outermost.method.name != enterSpecial {
		return place{}, false
	}
	if exact {
		w.addCompiled(b, b.points[next].scope)
		return w.record(at.sp+b.frameSize, fromJava)
	}
	s, whole := w.shapeAt(b, at.pc)
	var offset uint32
	if whole {
		offset = w.scopeBefore(b, next, at.pc)
	}
	w.addCompiled(b, offset)
	if w.probing {
		caller, ok := w.leave(at, s)
		// C1 passes two arguments to some stubs on the stack.
		if whole && !w.vm.code.has(caller.pc) {
			return w.record(at.sp+b.frameSize+16, fromJava)
		}
		return caller, ok
	}
	return w.searchCompiled(b, at, s)
}

func (w *walker) addCompiled(b *blob, offset uint32) {
	f := frame{blob: b, scope: &b.outermost, doubted: b.since > w.time}
	if offset != 0 {
		s := b.scopes[offset]
		if s == nil && w.reader != nil {
			s = w.vm.readScope(w.reader, b, offset, 0)
			w.vm.schedule(b)
		}
		if s != nil {
			f.scope = s
		} else {
			f.mark, w.lacking = UnverifiedMark, true
		}
	}
	w.frames = append(w.frames, f)
}

func (w *walker) shapeAt(b *blob, address uint64) (_ shape, whole bool) {
	if b.frameSize == 0 { // it links a method handle
		return shape{size: uint32(w.vm.pushed)}, false
	}
	if !b.hasShapes && w.reader != nil {
		w.vm.readShapes(w.reader, b)
	}
	w.lacking = w.lacking || !b.hasShapes
	for _, r := range b.shapes {
		if r.has(address) {
			return r.shape, false
		}
	}
	return shape{uint32(b.frameSize), true}, true
}

// leave returns the caller of a compiled frame of some shape.
func (w *walker) leave(at place, s shape) (place, bool) {
	sp := at.sp + uint64(s.size)
	switch {
	case s.saved:
		return w.record(sp, fromJava)
	case w.vm.pushed == 0:
		return place{w.registers[w.vm.link] & w.vm.addressMask, sp, at.fp, fromJava}, at.arrival == sampled
	default:
		pc, ok := w.load(sp - 8)
		return place{pc, sp, at.fp, fromJava}, ok
	}
}

func (w *walker) stepInterpreter(at place) (place, bool) {
	in := &w.vm.interpreter
	var e *edge
	if at.arrival == sampled {
		e = in.edgeAt(at.pc)
	}
	if e != nil && e.kind != building {
		return w.leaveEdge(at, e)
	}
	// On amd64 the frame is pushed a word at a time.
	if e != nil && (w.vm.pushed == 0 || at.sp > at.fp-in.bytecode) {
		return w.leaveUnbuilt(at, e)
	}
	if at.fp%8 != 0 || at.fp < at.sp+in.bytecode {
		return place{}, false
	}
	caller, ok := w.record(at.fp+16, fromJava)
	if !ok {
		return place{}, false
	}
	sender, _ := w.load(at.fp - senderSPSlot)
	caller = w.withSender(caller, sender)
	if caller.sp <= at.fp || caller.sp-at.fp > maxFrameSize {
		return place{}, false
	}
	f := w.interpreted(at)
	if f.method == nil && w.probing {
		return place{}, false
	}
	w.frames = append(w.frames, f)
	return caller, true
}

// withSender gives a compiled caller the stack pointer that it had before the interpreter made room for the callee's locals.
// Other callers go by their frame pointers, and on arm64 their stack pointers can lie within the callee's frame.
func (w *walker) withSender(caller place, senderSP uint64) place {
	if !w.vm.interpreter.has(caller.pc) && caller.pc != w.vm.callReturn {
		caller.sp = senderSP
	}
	return caller
}

// interpreted gives a mark unless the frame's pointers all belong to one method.
func (w *walker) interpreted(at place) frame {
	in := &w.vm.interpreter
	address, _ := w.load(at.fp - methodSlot)
	cache, _ := w.load(at.fp - in.cache)
	bytecode, _ := w.load(at.fp - in.bytecode)
	// A read spares itself the methods that are known, and that still fit their frames.
	m := w.vm.methods[address]
	if m == nil || m.cache != cache || !m.bytecodes.has(bytecode) || !w.vm.isProven(m, w.time) {
		m = w.methodAt(address)
	}
	if m == nil || m.cache != cache {
		w.lacking = true
		return frame{mark: UnverifiedMark}
	}
	// The frame has the bytecode only as of its last call.
	if running := w.registers[w.vm.bytecodeRegister]; at.arrival == sampled && m.bytecodes.has(running) {
		bytecode = running
	}
	switch size := m.bytecodes.end - m.bytecodes.start; {
	case m.isNative():
		return frame{method: m, bci: noBCI}
	case m.bytecodes.has(bytecode):
		return frame{method: m, bci: int32(bytecode - m.bytecodes.start)}
	case bytecode < size && w.vm.version == 8: // it is an index during a collection
		return frame{method: m, bci: int32(bytecode)}
	default:
		w.lacking = true
		return frame{mark: UnverifiedMark}
	}
}

func (w *walker) methodAt(address uint64) *method {
	if w.reader != nil {
		m := w.vm.readMethod(w.reader, address)
		if m != nil && !w.probing {
			w.vm.prove(m, w.time)
		}
		return m
	}
	m := w.vm.methods[address]
	if m == nil || m.loader.gone {
		w.lacking = true
		return nil
	}
	w.lacking = w.lacking || !w.probing && w.time >= w.vm.quietSince && !w.vm.isProven(m, w.time)
	return m
}

// addEntered adds a method that has yet to run its first bytecode.
func (w *walker) addEntered(address uint64) {
	if m := w.methodAt(address); m != nil {
		w.frames = append(w.frames, frame{method: m, bci: noBCI})
	}
}

func (w *walker) leaveUnbuilt(at place, e *edge) (place, bool) {
	caller, ok := w.record(at.fp+16, fromJava)
	sender := w.registers[e.senderSP]
	if w.vm.pushed != 0 && at.sp < at.fp {
		sender, _ = w.load(at.fp - senderSPSlot)
	}
	w.addEntered(w.registers[w.vm.methodRegister])
	return w.withSender(caller, sender), ok
}

func (w *walker) leaveEdge(at place, e *edge) (place, bool) {
	caller, sender := place{sp: at.sp, fp: at.fp, arrival: fromJava}, w.registers[e.senderSP]
	top, _ := w.load(at.sp)
	if e.kind == leaving {
		caller.pc = top
		if e.link != onStack {
			caller.pc = w.registers[e.link] & w.vm.addressMask
		}
		return w.withSender(caller, sender), true
	}
	before := len(w.frames)
	w.addEntered(w.registers[w.vm.methodRegister])
	var callee string
	if len(w.frames) > before {
		callee = w.frames[before].callee()
	}
	// On amd64 the return address is taken off the stack to make room for the locals, and then the frame pointer is pushed.
	below, _ := w.load(at.sp + 8)
	links := []uint64{top, w.registers[w.vm.link], below}
	if w.vm.pushed == 0 {
		links = links[1:2]
	}
	for _, link := range links {
		caller.pc = link & w.vm.addressMask
		if guess := w.withSender(caller, sender); w.fits(guess, callee) {
			return guess, true
		}
	}
	w.frames = w.frames[:before]
	return place{}, false
}

// callStubReach is more than the length of the stub through which the VM calls Java.
const callStubReach = 512

func (w *walker) stepStub(b *blob, at place) (place, bool) {
	switch {
	case at.pc == w.vm.callReturn:
		w.frames = append(w.frames, frame{blob: b, entry: true})
		return w.record(at.fp+16, fromNative)
	case b.isUpcall() && at.arrival != sampled:
		w.frames = append(w.frames, frame{blob: b})
		return w.record(at.fp+16, fromNative)
	case w.probing:
		return place{}, false
	case at.arrival == fromJava:
		return w.searchCarrier(at)
	default:
		w.frames = append(w.frames, frame{blob: b})
		return w.searchStub(b, at)
	}
}
