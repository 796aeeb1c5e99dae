//go:build linux && (amd64 || arm64)

package bpf

import "unsafe"

// Split returns the item at the start of a runtime's words, or nil if they are too few, and the rest.
// Like Items it copies nothing. T is a structure from C, whose size is a multiple of a word's.
func Split[T any](words []uint64) (first *T, rest []uint64) {
	items := Items[T](words)
	if len(items) == 0 {
		return nil, nil
	}
	return &items[0], words[unsafe.Sizeof(items[0])/8:]
}

// Items returns a runtime's words as whole items of one type.
func Items[T any](words []uint64) []T {
	var item T
	count := 8 * len(words) / int(unsafe.Sizeof(item))
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&words[0])), count)
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
