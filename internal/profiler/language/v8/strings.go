//go:build linux && (amd64 || arm64)

package v8

import (
	"encoding/binary"
	"unicode/utf16"
)

// The type of a string says how it is kept.
const (
	firstNonString     = 0x80
	representationMask = 7
	sequentialString   = 0
	consString         = 1
	externalString     = 2
	slicedString       = 3
	thinString         = 5
	oneByteString      = 8
	// Such an external string has no pointer to its characters.
	uncachedString = 16
)

const (
	// maxName is how many characters of a name or a path are kept, from its end.
	maxName = 256
	// maxParts bounds the objects that one string is made of.
	maxParts = 256
)

// run is some characters that lie together.
type run struct {
	address uint64
	length  int
	// width is the bytes of a character.
	width int
}

// text is the characters of a string that are still to be read.
type text []run

// textReader gathers the runs of a string.
type textReader struct {
	*heap
	text  text
	parts int
	// opaque is set for a string that is sound, and cannot be read.
	opaque bool
}

// add takes a range of a string's characters.
func (r *textReader) add(object uint64, from, to int) bool {
	if from >= to {
		return true
	}
	r.parts++
	if r.parts > maxParts {
		r.opaque = true
		return false
	}
	t, header := r.object(object, stringData)
	if t >= firstNonString || from < 0 || to > int(header.uint32(stringLength)) {
		return false
	}
	width := 2
	if t&oneByteString != 0 {
		width = 1
	}
	data := object - 1 + stringData
	switch t & representationMask {
	case sequentialString:
	case externalString:
		if t&uncachedString != 0 {
			r.opaque = true
			return false
		}
		data = r.field(object, stringData+wordSize)
	case thinString:
		return r.add(r.field(object, stringData), from, to)
	case slicedString:
		parts := r.read(data, 2*wordSize)
		offset, _ := smallInteger(parts.word(wordSize))
		return r.add(parts.word(0), from+int(offset), to+int(offset))
	case consString:
		parts := r.read(data, 2*wordSize)
		split, isString := r.lengthOfString(parts.word(0))
		return isString && r.add(parts.word(0), from, min(to, split)) && r.add(parts.word(wordSize), max(from-split, 0), to-split)
	default:
		return false
	}
	r.text = append(r.text, run{data + uint64(from*width), to - from, width})
	return true
}

func (h *heap) lengthOfString(object uint64) (length int, isString bool) {
	t, header := h.object(object, stringData)
	return int(header.uint32(stringLength)), t < firstNonString
}

// next takes as many characters as fit in a buffer. scratch has two bytes for each.
func (t *text) next(h *heap, buffer []uint16, scratch []byte) ([]uint16, bool) {
	r := &(*t)[0]
	buffer = buffer[:min(len(buffer), r.length)]
	scratch = scratch[:len(buffer)*r.width]
	if !h.fill(r.address, scratch) {
		return nil, false
	}
	if r.width == 1 {
		for i, c := range scratch {
			buffer[i] = uint16(c)
		}
	} else {
		for i := range buffer {
			buffer[i] = binary.LittleEndian.Uint16(scratch[2*i:])
		}
	}
	r.address, r.length = r.address+uint64(len(scratch)), r.length-len(buffer)
	if r.length == 0 {
		*t = (*t)[1:]
	}
	return buffer, true
}

// name returns the end of a string. It is empty for what is none, such as undefined.
func (h *heap) name(object uint64) (name string, ok bool) {
	if !isObject(object) {
		return "", true
	}
	t, header := h.object(object, stringData)
	if t >= firstNonString {
		return "", t != noType
	}
	length := int(header.uint32(stringLength))
	r := textReader{heap: h}
	if !r.add(object, max(length-maxName, 0), length) {
		return "", r.opaque
	}
	characters := make([]uint16, min(length, maxName))
	scratch := make([]byte, 2*len(characters))
	for rest := characters; len(r.text) > 0; {
		part, ok := r.text.next(h, rest, scratch)
		if !ok {
			return "", false
		}
		rest = rest[len(part):]
	}
	return string(utf16.Decode(characters)), true
}
