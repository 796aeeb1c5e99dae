//go:build linux && (amd64 || arm64)

package unwind

import "encoding/binary"

// instructionARM64 is an A64 instruction. Only those that branch, or touch the stack pointer, are told apart.
type instructionARM64 uint32

func (in instructionARM64) is(mask, value uint32) bool { return uint32(in)&mask == value }

func (in instructionARM64) field(low, bits int) int64 { return int64(in >> low & (1<<bits - 1)) }

func (in instructionARM64) signed(low, bits int) int64 {
	return in.field(low, bits) << (64 - bits) >> (64 - bits)
}

func (in instructionARM64) register(low int) uint8 { return uint8(in.field(low, 5)) }

// advanceARM64 takes the route past the first instruction of some code.
func (r *route) advanceARM64(code []byte) (leads flow, target uint64) {
	if len(code) < 4 {
		return stops, 0
	}
	in, pc := instructionARM64(binary.LittleEndian.Uint32(code)), r.address
	r.address += 4
	switch {
	case in == 0xd65f03c0, in.is(0xfffffbff, 0xd65f0bff): // ret, retaa, retab
		return returns, 0
	case in.is(0xffffffdf, 0xd61f0200): // br x16 or x17, as in a trampoline
		return returns, 0
	case in.is(0xfc000000, 0x94000000), in.is(0xfeff0000, 0xd63f0000): // bl, blr
		return calls, 0
	case in.is(0xfc000000, 0x14000000): // b
		return jumps, pc + uint64(4*in.signed(0, 26))
	case in.is(0xff000000, 0x54000000), in.is(0x7e000000, 0x34000000): // b.cond, cbz, cbnz
		return branches, pc + uint64(4*in.signed(5, 19))
	case in.is(0x7e000000, 0x36000000): // tbz, tbnz
		return branches, pc + uint64(4*in.signed(5, 14))
	case in.is(0xfe000000, 0xd6000000), in.is(0xffe00000, 0xd4200000), in.is(0xffff0000, 0): // br, brk, udf
		return stops, 0
	case in.is(0xbf800000, 0x91000000): // add or sub of a constant
		return r.addARM64(in), 0
	case in.is(0xbfe0001f, 0x8b20001f), in.is(0xff80001f, 0x9200001f): // add or sub of a register, or and, into sp
		r.lost = true
	case in.register(5) == arm64.sp:
		r.transferARM64(in)
	}
	return onward, 0
}

func (r *route) addARM64(in instructionARM64) flow {
	to, from, amount := in.register(0), in.register(5), in.field(10, 12)<<(12*in.field(22, 1))
	if in.field(30, 1) == 1 {
		amount = -amount
	}
	switch {
	case to == arm64.fp && from == arm64.sp:
		r.fp, r.framed = r.sp+amount, !r.lost
	case to != arm64.sp:
	case from == arm64.sp:
		r.sp += amount
	case from == arm64.fp:
		return r.restoreSP(amount)
	default:
		r.lost = true
	}
	return onward
}

// transferARM64 applies a load or a store at the stack pointer.
func (r *route) transferARM64(in instructionARM64) {
	const postIndex, preIndex = 1, 3
	vector, loads := in.field(26, 1) == 1, in.field(22, 1) == 1
	registers, wide := []uint8{in.register(0), in.register(10)}, in.field(30, 2) == 3
	var offset, indexing int64
	switch {
	case in.is(0x3a000000, 0x28000000): // ldp, stp
		scale := 2 + in.field(31, 1)
		if vector {
			scale = 2 + in.field(30, 2)
		}
		offset, indexing, wide = in.signed(15, 7)<<scale, in.field(23, 2), scale == 3
	case in.is(0x3b200000, 0x38000000): // ldr, str with an unscaled offset
		offset, indexing, registers = in.signed(12, 9), in.field(10, 2), registers[:1]
	case in.is(0x3b000000, 0x39000000): // ldr, str with a scaled offset
		offset, registers = 8*in.field(10, 12), registers[:1]
	default:
		return
	}
	place := r.sp + offset
	if indexing == postIndex {
		place = r.sp
	}
	if indexing == postIndex || indexing == preIndex {
		r.sp += offset
	}
	for i, register := range registers {
		at := slot{place + 8*int64(i), true}
		switch {
		case vector || !wide || register != arm64.fp && register != arm64.link:
		case loads:
			r.restore(register, at.place)
			r.linkLost = r.linkLost && register != arm64.link
		case register == arm64.fp:
			r.savedFP = at
		case r.linkLost:
			r.lost = true // it has run on into the next function's prologue
		default:
			r.savedLink = at
		}
	}
}
