//go:build linux && (amd64 || arm64)

package hotspot

import (
	"cmp"
	"slices"
	"strings"
)

const (
	// The interpreter has about 280 codelets, in 100 to 250 KiB.
	maxCodelets, maxInterpreter = 1024, 1 << 20
	// maxEdges is several times as many as it has.
	maxEdges = 256
	// maxReturning is more than the codelets that return from a method.
	maxReturning = 64

	// These are offsets from an interpreted frame's frame pointer, on both architectures.
	senderSPSlot, methodSlot = 1 * 8, 3 * 8
)

// interpreter is the code that the VM generates to run bytecodes.
type interpreter struct {
	span
	slots
	// edges are in order.
	edges []edge
}

// slots are the offsets below an interpreted frame's frame pointer that depend on the version.
type slots struct{ cache, bytecode uint64 }

// edge is a part of the interpreter where the frame pointer is not that of a whole frame.
type edge struct {
	span
	kind edgeKind
	// senderSP is the register with the caller's stack pointer, and link the one with the return address, or onStack.
	senderSP, link uint8
}

type edgeKind uint8

const (
	// entering has the caller's frame pointer, and the method in a register.
	entering edgeKind = iota
	// building has its own frame pointer, and is filling in the frame.
	building
	// leaving has the caller's frame pointer again.
	leaving
)

const onStack = 0xff

// readInterpreter gives an empty one if the VM has none yet.
func readInterpreter(r *reader, t *tables, m *machine, version int) (in interpreter) {
	queue := r.word(t.static("AbstractInterpreter::_code"))
	start, length := r.get(queue, t.field("StubQueue::_stub_buffer")), r.get(queue, t.field("StubQueue::_queue_end"))
	size, description := t.field("InterpreterCodelet::_size"), t.field("InterpreterCodelet::_description")
	code := r.fresh(start, min(length, maxInterpreter))
	returning := 0
	for i, offset := 0, uint64(0); i < maxCodelets && offset < uint64(len(code)); i++ {
		codelet := code[offset:]
		codelet = codelet[:min(size.in(codelet), uint64(len(codelet)))]
		name := r.text(description.in(codelet), maxIdentifier)
		if strings.Contains(name, "method entry point") {
			in.edges = append(in.edges, m.entryEdges(codelet, start+offset, version)...)
		}
		if strings.Contains(name, "return") || strings.Contains(name, "kind = native") {
			in.edges = append(in.edges, m.exitEdges(codelet, start+offset)...)
			returning++
		}
		if len(in.edges) > maxEdges || returning > maxReturning {
			return interpreter{}
		}
		offset += uint64(len(codelet))
	}
	slices.SortFunc(in.edges, func(a, b edge) int { return cmp.Compare(a.start, b.start) })
	in.span, in.slots = span{start, start + uint64(len(code))}, m.slots(version)
	return in
}

func (in *interpreter) edgeAt(address uint64) *edge {
	i, _ := slices.BinarySearchFunc(in.edges, address+1, func(e edge, start uint64) int { return cmp.Compare(e.start, start) })
	if i > 0 && in.edges[i-1].has(address) {
		return &in.edges[i-1]
	}
	return nil
}
