package objfile

import "bytes"

const (
	// MaxName is where a name is cut.
	MaxName    = 4096
	chunkBytes = 96 << 10 // a multiple of every table's entry size
)

// String reads a string that ends before the offset limit.
func (e *ELF) String(offset, limit uint64) (string, error) {
	if offset >= limit {
		return "", Malformed("a name at offset %d lies outside its table", offset)
	}
	for size := uint64(128); ; size = MaxName {
		data, err := e.Bytes(offset, min(size, limit-offset), MaxName)
		if name, _, ended := bytes.Cut(data, []byte{0}); err != nil || ended || size == MaxName {
			return string(name), err
		}
	}
}

// EachChunk reads a range piece by piece, until visit returns false.
func (e *ELF) EachChunk(offset, size uint64, visit func(offset uint64, chunk []byte) bool) error {
	if !e.Holds(offset, size) {
		return Malformed("a table of %d bytes at offset %d lies outside the file", size, offset)
	}
	buffer := make([]byte, min(size, chunkBytes))
	for end := offset + size; offset < end; offset += chunkBytes {
		chunk := buffer[:min(end-offset, chunkBytes)]
		if n, err := e.ReadAt(chunk, int64(offset)); n < len(chunk) {
			return err
		}
		if !visit(offset, chunk) {
			break
		}
	}
	return nil
}
