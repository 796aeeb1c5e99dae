//go:build linux && (amd64 || arm64)

package unwind

import (
	"bytes"

	"golang.org/x/arch/x86/x86asm"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// maxInstructions bounds the search for a return.
const maxInstructions = 1024

var (
	endbr64 = []byte{0xf3, 0x0f, 0x1e, 0xfa}
	// preserved are the registers that a function must restore, with their DWARF numbers.
	preserved = map[x86asm.Arg]uint8{x86asm.RBX: 3, x86asm.RBP: 6, x86asm.R12: 12, x86asm.R13: 13, x86asm.R14: 14, x86asm.R15: 15}
)

// route is one way through a function, with what it has done to the stack pointer.
type route struct {
	address uint64
	sp      int64
	// popped is one more than where each preserved register was taken from, or zero.
	popped [16]int64
	// spAtCall is the stack pointer at the route's first call, if called is set.
	spAtCall int64
	called   bool
}

// stepFromEpilogue serves amd64 code that has no rules, such as musl. It reads
// on from an instruction to a return, and adds up what is taken off the stack
// on the way. It gives nil where that depends on a register, or is not certain.
func stepFromEpilogue(e *objfile.ELF, address uint64, afterCall bool) (*step, error) {
	code := codeReader{file: e}
	seen := map[uint64]bool{}
	// A call may never return, so routes past one are tried last.
	plain, pastCall := []route{{address: address, called: afterCall}}, []route(nil)
	for len(plain)+len(pastCall) > 0 && len(seen) < maxInstructions {
		if len(plain) == 0 {
			plain, pastCall = pastCall, nil
		}
		r := plain[len(plain)-1]
		if plain = plain[:len(plain)-1]; seen[r.address] {
			continue
		}
		seen[r.address] = true
		in, err := code.decode(r.address)
		if err != nil {
			return nil, err
		}
		r.address += uint64(in.Len)
		distance, direct := in.Args[0].(x86asm.Rel)
		branch := r
		branch.address += uint64(distance)

		switch op := in.Op; {
		case op == x86asm.RET || op == x86asm.JMP && throughGOT(in):
			// The stack is aligned at every call. It would not be if the route had run on into the next function.
			if r.sp >= 0 && r.sp < 1<<30 && (!r.called || (r.sp+8-r.spAtCall)%16 == 0) {
				return r.step(), nil
			}
		case op == x86asm.CALL:
			if !r.called {
				r.spAtCall, r.called = r.sp, true
			}
			pastCall = append(pastCall, r)
		case op == x86asm.JMP && direct:
			plain = append(plain, branch)
		case direct:
			plain = append(plain, branch, r)
		case op == 0 || op == x86asm.JMP || op == x86asm.HLT || op == x86asm.UD2 || op == x86asm.INT:
		case !r.apply(in):
			return nil, nil
		default:
			plain = append(plain, r)
		}
	}
	return nil, nil
}

// throughGOT is true for a tail call by a pointer at a fixed address, as opposed to a switch.
func throughGOT(in x86asm.Inst) bool {
	memory, ok := in.Args[0].(x86asm.Mem)
	return ok && memory.Base == x86asm.RIP
}

// apply reports false if the instruction moves the stack pointer by an unknown amount.
func (r *route) apply(in x86asm.Inst) bool {
	amount, constant := in.Args[1].(x86asm.Imm)
	memory, _ := in.Args[1].(x86asm.Mem)
	switch op := in.Op; {
	case op == x86asm.PUSH || op == x86asm.PUSHFQ:
		r.sp -= 8
	case op == x86asm.POP || op == x86asm.POPFQ:
		if register, ok := preserved[in.Args[0]]; ok {
			r.popped[register] = max(r.sp+1, 0) // below zero, it has yet to be pushed
		}
		r.sp += 8
	case op == x86asm.LEAVE || op == x86asm.ENTER:
		return false
	case in.Args[0] != x86asm.RSP || op == x86asm.CMP || op == x86asm.TEST:
	case op == x86asm.ADD && constant:
		r.sp += int64(amount)
	case op == x86asm.SUB && constant:
		r.sp -= int64(amount)
	case op == x86asm.LEA && memory.Base == x86asm.RSP && memory.Index == 0:
		r.sp += int64(int32(memory.Disp))
	default:
		return false
	}
	return true
}

func (r *route) step() *step {
	s := amd64.fixedFrame(int32(r.sp))
	for register, place := range r.popped {
		if place > 0 {
			s.save(uint8(register), int32(place-1-r.sp-8))
		}
	}
	return s
}

// codeReader decodes instructions from the last piece of code that it read.
type codeReader struct {
	file  *objfile.ELF
	start uint64
	code  []byte
}

// decode gives the zero instruction for one that it does not know.
func (c *codeReader) decode(address uint64) (x86asm.Inst, error) {
	const longest, piece = 15, 1024
	if len(c.code) < longest || address-c.start > uint64(len(c.code)-longest) {
		offset, loaded := c.file.OffsetOf(address)
		if !loaded || offset >= c.file.Size {
			return x86asm.Inst{}, nil
		}
		var err error
		if c.code, err = c.file.Bytes(offset, min(piece, c.file.Size-offset), piece); err != nil {
			return x86asm.Inst{}, err
		}
		c.start = address
	}
	code := c.code[address-c.start:]
	if bytes.HasPrefix(code, endbr64) {
		return x86asm.Inst{Op: x86asm.NOP, Len: len(endbr64)}, nil
	}
	// The decoder gets the lengths of some vector instructions wrong, and what followed would be nonsense.
	if vector := code[0] == 0xc4 || code[0] == 0xc5 || code[0] == 0x62; !vector {
		if in, err := x86asm.Decode(code, 64); err == nil {
			return in, nil
		}
	}
	return x86asm.Inst{}, nil
}
