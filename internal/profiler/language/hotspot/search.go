//go:build linux && (amd64 || arm64)

package hotspot

import "strings"

const (
	// maxPushed is how many words above a frame's usual end are searched for its caller. A collector's barrier can save every vector register.
	maxPushed = 320
	// maxSkipped is the words of a freed method's frame, and maxSaved those that a stub with no frame pushes.
	maxSkipped, maxSaved = 64, 12
	// maxStubFrame is in bytes.
	maxStubFrame = 16 << 10
	// maxProbes is how many guesses one walk may test.
	maxProbes = 64
	// firstWithVirtualThreads is a version.
	firstWithVirtualThreads = 19
	// enterSpecial starts a virtual thread's frames. It is the only native method that calls Java directly.
	enterSpecial = "enterSpecial"
)

// fits tests a guess at the caller of a method, or with no name of a stub. Stacks are full of old return addresses, so it
// must be a frame that is calling that name, and its own caller must be calling it.
func (w *walker) fits(guess place, callee string) bool {
	if !w.vm.code.has(guess.pc) || w.probes >= maxProbes {
		return false
	}
	w.probes++
	first := len(w.frames)
	w.probing = true
	next, ok := w.step(guess)
	ok = ok && w.calls(&w.frames[first], callee) && next.sp > guess.sp
	switch {
	case !ok:
	case w.frames[first].blob != nil && w.frames[first].blob.stub != nil: // native code has called Java
		ok = !w.vm.code.has(next.pc) && (callee == "" || !w.frames[first].entry || w.wasAskedFor(guess, callee))
	case guess.arrival == fromNative || callee == "":
		ok = w.vm.code.has(next.pc) && w.isCalledBy(next, w.frames[first].callee())
	}
	w.frames, w.probing = w.frames[:first], false
	return ok
}

// wasAskedFor reports whether the VM has had its stub call a method of some name.
func (w *walker) wasAskedFor(stub place, callee string) bool {
	address, _ := w.load(stub.fp - w.vm.calledSlot)
	m := w.methodAt(address)
	return m != nil && m.name == callee
}

func (w *walker) isCalledBy(caller place, callee string) bool {
	first := len(w.frames)
	_, _ = w.step(caller) // only the frame matters, and its caller may be past the copy
	if len(w.frames) > first {
		return w.calls(&w.frames[first], callee)
	}
	return w.mayBeBarrier(caller.pc)
}

// mayBeBarrier is true of the return address of a virtual thread's oldest frame on the stack, if its others are on the heap.
func (w *walker) mayBeBarrier(pc uint64) bool {
	if w.vm.version < firstWithVirtualThreads || !w.vm.code.has(pc) || w.vm.interpreter.has(pc) {
		return false
	}
	b := w.blobAt(pc)
	return b != nil && b.stub != nil && b.isIntrinsic() && strings.Contains(strings.ToLower(b.stub.Name), "continuation")
}

// isUpcall is true of a stub through which foreign code calls Java.
func (b *blob) isUpcall() bool { return strings.HasPrefix(b.stub.Name, "upcall_stub") }

// isCalledByVM is true of the stub that flushes the instruction cache, which has no frame.
func (b *blob) isCalledByVM() bool { return strings.HasPrefix(b.stub.Name, "flush_icache") }

func (b *blob) isAdapter() bool { return b.stub.Name == "I2C/C2I adapters" }

// isIntrinsic is true of the stubs that copy arrays, hash, encrypt and the like.
func (b *blob) isIntrinsic() bool { return strings.HasPrefix(b.stub.Name, "StubRoutines") }

// unsure is set where a guess may have failed only for lack of a read, so that a worse one must not be taken.
func (w *walker) unsure() bool { return w.lacking && w.reader == nil && !w.informed }

// searchCompiled finds the caller of a compiled frame that is not at a call which the VM has a record of.
func (w *walker) searchCompiled(b *blob, at place, s shape) (place, bool) {
	callee := b.outermost.method.name
	if b.frameSize == 0 {
		callee = ""
	}
	usual, ok := w.leave(at, s)
	if w.pastCopy != 0 || ok && (w.fits(usual, callee) || w.mayBeBarrier(usual.pc)) {
		return usual, ok
	}
	// Rare paths are out of line, and some of those have already taken the frame down.
	if guess, ok := w.leave(at, shape{size: uint32(w.vm.pushed)}); ok && !w.unsure() && w.fits(guess, callee) {
		return guess, true
	}
	// Its caller's code may have been freed.
	if ok && w.vm.code.has(usual.pc) && !w.isKnown(usual.pc) {
		return usual, true
	}
	if found, ok := w.scan(at.sp+b.frameSize, maxPushed, fromJava, func(guess place) bool { return w.fits(guess, callee) }); ok {
		return found, true
	}
	return usual, ok && !w.unsure()
}

// isKnown reports whether the code at an address is known to be what it was at the sample.
func (w *walker) isKnown(address uint64) bool {
	b := w.vm.knownBlob(address)
	return b != nil && b.since <= w.time
}

// scan tries so many words from an address on, each as the one after a return address.
func (w *walker) scan(from, words uint64, how arrival, accept func(place) bool) (place, bool) {
	defer func() { w.pastCopy = 0 }()
	for sp := from; sp < from+8*words && !w.unsure(); sp += 8 {
		guess, ok := w.record(sp, how)
		if ok && accept(guess) {
			return guess, true
		}
		if !ok || guess.pc == w.vm.callReturn {
			break
		}
	}
	return place{}, false
}

// skip gets past a frame whose code has been freed. The first frame that it finds could be what an earlier call has left behind, so it skips that too.
func (w *walker) skip(at place) (place, bool) {
	found, ok := w.scan(at.sp+16, maxSkipped, fromJava, func(guess place) bool { return guess.pc != w.vm.callReturn && w.fits(guess, "") })
	if !ok {
		return place{}, false
	}
	before := len(w.frames)
	caller, ok := w.step(found)
	w.frames = w.frames[:before]
	return caller, ok
}

// searchStub finds the caller of a stub. Stubs have frames of a fixed size, frame pointers, or neither.
func (w *walker) searchStub(b *blob, at place) (place, bool) {
	defer func() { w.pastCopy = 0 }()
	fits := func(guess place) bool { return !w.unsure() && w.fits(guess, "") }
	if at.arrival == sampled {
		if found, ok := w.searchFrameless(b, at); ok {
			return found, true
		}
	}
	if guess, ok := w.record(at.sp+b.frameSize, fromNative); ok && b.frameSize != 0 && fits(guess) {
		return guess, true
	}
	// An adapter on amd64 keeps its first stack pointer in a register while it calls the VM.
	if b.isAdapter() && w.vm.pushed != 0 {
		guess, ok := w.record(w.registers[r13]+8, fromNative)
		guess.fp = at.fp
		return guess, ok && guess.sp > at.sp && fits(guess)
	}
	if guess, ok := w.record(at.fp+16, fromNative); ok && at.fp >= at.sp && at.fp-at.sp < maxStubFrame && !w.isInterpreted(at) {
		calledByNative := w.vm.callReturn-at.pc+callStubReach/2 < callStubReach || b.isUpcall()
		if calledByNative && !w.vm.code.has(guess.pc) || fits(guess) {
			return guess, true
		}
	}
	switch {
	case w.mayBeBarrier(at.pc):
		return w.searchCarrier(at)
	case b.isIntrinsic(): // it may use the frame pointer's register for data
		return w.scan(at.sp+16, maxPushed, fromNative, func(guess place) bool { return w.isLeafCall(guess.pc) && fits(guess) })
	case at.arrival == sampled:
		return w.scan(at.sp+16, maxSaved, fromNative, func(guess place) bool {
			guess.fp = at.fp
			return guess.pc != w.vm.callReturn && fits(guess)
		})
	default:
		return place{}, false
	}
}

// isInterpreted reports whether a frame pointer is an interpreted frame's, and so has been left alone since that frame's call.
func (w *walker) isInterpreted(at place) bool {
	link, _ := w.load(at.fp + 8)
	bytecode, _ := w.load(at.fp - w.vm.interpreter.bytecode)
	if at.fp-at.sp < w.vm.interpreter.bytecode || !w.vm.code.has(link&w.vm.addressMask) {
		return false
	}
	address, _ := w.load(at.fp - methodSlot)
	// In a stub's frame any word can be there, so it is not worth a read of its own.
	m := w.vm.methods[address]
	if m == nil && w.reader != nil {
		m = w.vm.readMethod(w.reader, address)
	}
	return m != nil && m.bytecodes.has(bytecode)
}

// isLeafCall is true of a return address in a compiled method that the VM has no record of. Few old ones are.
func (w *walker) isLeafCall(pc uint64) bool {
	if !w.vm.code.has(pc) || w.vm.interpreter.has(pc) {
		return false
	}
	b := w.blobAt(pc)
	if b == nil || b.stub != nil || b.wrapper {
		return false
	}
	_, exact := b.pointFrom(pc)
	return !exact
}

// searchFrameless serves the stubs that dispatch a call, and the adapters, which move its arguments.
func (w *walker) searchFrameless(b *blob, at place) (place, bool) {
	top, _ := w.load(at.sp)
	links := []uint64{top, w.registers[w.vm.link]}
	if w.vm.pushed == 0 {
		links = links[1:]
	}
	for i, link := range links {
		guess := place{link & w.vm.addressMask, at.sp + w.vm.pushed, at.fp, fromNative}
		if !w.unsure() && w.fits(guess, "") || i == 0 && b.isCalledByVM() {
			return guess, true
		}
		for _, register := range w.vm.senderSPs {
			guess.sp = w.registers[register]
			if guess.sp-at.sp < 8*maxPushed && !w.unsure() && w.fits(guess, "") {
				return guess, true
			}
		}
	}
	return place{}, false
}

// searchCarrier goes from a virtual thread's barrier to the frame that runs it. The frames between are on the heap, where they move.
func (w *walker) searchCarrier(at place) (place, bool) {
	if !w.mayBeBarrier(at.pc) {
		return place{}, false
	}
	w.frames = append(w.frames, frame{mark: FrozenMark})
	return w.scan(at.sp+16, maxPushed, fromJava, func(guess place) bool { return w.fits(guess, enterSpecial) })
}
