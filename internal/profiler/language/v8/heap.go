//go:build linux && (amd64 || arm64)

package v8

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
)

const (
	// One sample may cause so many reads of so many bytes, besides maxSource characters of scripts.
	maxReads, maxBytes = 16 << 10, 8 << 20
	// maxArray bounds a table of positions, a function's bytecode and its machine code.
	maxArray = 2 << 20
	// noType is that of what is no object.
	noType = 1<<16 - 1
)

// heap reads one process's objects for one sample. Any of them can be moved, freed or forged meanwhile.
type heap struct {
	*engine
	memory language.Memory
	// These are what is left of the limits.
	reads, bytes, characters, operations int
	// types has each map's.
	types map[uint64]uint16
	// denied is set once a read has not been permitted.
	denied bool
}

func newHeap(e *engine, memory language.Memory) *heap {
	return &heap{engine: e, memory: memory, reads: maxReads, bytes: maxBytes, characters: maxSource, operations: maxOperations, types: map[uint64]uint16{}}
}

// fill is not charged to the limits.
func (h *heap) fill(address uint64, into []byte) bool {
	err := h.memory(address, into)
	h.denied = h.denied || errors.Is(err, unix.EPERM)
	return err == nil
}

// read returns nil for what cannot be read.
func (h *heap) read(address uint64, size int) fields {
	if h.reads <= 0 || size > h.bytes {
		return nil
	}
	h.reads, h.bytes = h.reads-1, h.bytes-size
	data := make([]byte, size)
	if !h.fill(address, data) {
		return nil
	}
	return data
}

// field returns a word of an object, or zero.
func (h *heap) field(object uint64, offset uint16) uint64 {
	if !isObject(object) {
		return 0
	}
	return h.read(object-1+uint64(offset), wordSize).word(0)
}

func (h *heap) typeOfMap(m uint64) uint16 {
	if !isObject(m) {
		return noType
	}
	t, known := h.types[m]
	if !known {
		t = noType
		if data := h.read(m-1+mapType, 4); data != nil {
			t = uint16(data.uint32(0))
		}
		h.types[m] = t
	}
	return t
}

// object returns the type of an object, and so many bytes from its start.
func (h *heap) object(object uint64, size uint16) (uint16, fields) {
	if !isObject(object) {
		return noType, nil
	}
	data := h.read(object-1, int(size))
	return h.typeOfMap(data.word(0)), data
}

// lengthOf takes the start of an array, whose length is a small integer or a plain one.
func lengthOf(array fields) int {
	length := array.word(arrayLength)
	if uint32(length) != 0 {
		return int(uint32(length))
	}
	return int(length >> 32)
}

// array returns the elements of an array, which have a size, or nil.
func (h *heap) array(object uint64, size int) fields {
	t, header := h.object(object, arrayData)
	size *= lengthOf(header)
	if t == noType || t < firstNonString || size > maxArray {
		return nil
	}
	return h.read(object-1+arrayData, size)
}

// element returns one of an array of words, as a strong reference, or zero.
func (h *heap) element(array uint64, index int) uint64 {
	const weak = 2
	if _, header := h.object(array, arrayData); index < 0 || index >= lengthOf(header) {
		return 0
	}
	return h.read(array-1+arrayData+wordSize*uint64(index), wordSize).word(0) &^ weak
}

// mix is the kernel's.
func mix(hash, value uint64) uint64 {
	hash = (hash ^ value) * 0x9e3779b97f4a7c15
	return hash ^ hash>>32
}
