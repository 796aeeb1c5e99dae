// Package pprofwire reads pprof's protobuf encoding a field at a time, without
// building the objects that github.com/google/pprof does.
package pprofwire

import (
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed means that bytes are not a protobuf message.
var ErrMalformed = errors.New("malformed protobuf")

// Field is one field of a message. Bytes is nil if it is a number.
type Field struct {
	Num   protowire.Number
	N     uint64
	Bytes []byte
}

// Next returns the first field of b and what follows it.
func Next(b []byte) (f Field, rest []byte, err error) {
	num, typ, size := protowire.ConsumeTag(b)
	if size < 0 {
		return f, nil, ErrMalformed
	}
	f.Num, b = num, b[size:]
	switch typ {
	case protowire.VarintType:
		f.N, size = protowire.ConsumeVarint(b)
	case protowire.BytesType:
		f.Bytes, size = protowire.ConsumeBytes(b)
	case protowire.Fixed64Type:
		f.N, size = protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		var n uint32
		n, size = protowire.ConsumeFixed32(b)
		f.N = uint64(n)
	default:
		size = -1
	}
	if size < 0 {
		return f, nil, ErrMalformed
	}
	return f, b[size:], nil
}

// Fields yields the fields of a message. At a malformed one it sets *err and stops.
func Fields(b []byte, err *error) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for len(b) > 0 {
			f, rest, fieldErr := Next(b)
			if fieldErr != nil {
				*err = fieldErr
				return
			}
			if b = rest; !yield(f) {
				return
			}
		}
	}
}

// AppendNumbers appends what one field adds to a list of numbers, which may be packed or not.
func (f Field) AppendNumbers(dst []uint64) ([]uint64, error) {
	if f.Bytes == nil {
		return append(dst, f.N), nil
	}
	for b := f.Bytes; len(b) > 0; {
		if b[0] < 0x80 {
			dst, b = append(dst, uint64(b[0])), b[1:]
			continue
		}
		n, size := protowire.ConsumeVarint(b)
		if size < 0 {
			return dst, ErrMalformed
		}
		dst, b = append(dst, n), b[size:]
	}
	return dst, nil
}
