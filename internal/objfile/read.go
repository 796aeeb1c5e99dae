package objfile

import (
	"bytes"
	"compress/zlib"
	"debug/elf"
	"encoding/binary"
	"io"
	"strings"

	"github.com/klauspost/compress/zstd"
)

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

// Compressed reports whether a section must be inflated before it can be read.
func (s *Section) Compressed() bool {
	return s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug_")
}

// Contents reads a whole section, inflated if need be, unless that is more than limit bytes.
func (e *ELF) Contents(s *Section, limit uint64) ([]byte, error) {
	if !s.Compressed() {
		return e.Bytes(s.Offset, s.Size, limit)
	}
	stored, err := e.Bytes(s.Offset, s.Size, limit)
	if err != nil {
		return nil, err
	}
	f, method, size := e.Fields(stored), elf.COMPRESS_ZLIB, uint64(0)
	if s.Flags&elf.SHF_COMPRESSED != 0 {
		method, size = elf.CompressionType(uint32(f.Word())), f.Word()
		f.Skip(e.WordSize) // alignment
	} else if len(stored) >= 12 { // "ZLIB", and the size
		size, f.Data = binary.BigEndian.Uint64(stored[4:]), stored[12:]
	}
	if size > limit {
		return nil, Malformed("%s inflates to %d bytes, over the limit of %d", s.Name, size, limit)
	}
	data := make([]byte, size)
	if err := inflate(method, f.Data, data); err != nil {
		return nil, Malformed("%s: %v", s.Name, err)
	}
	return data, nil
}

func inflate(method elf.CompressionType, stored, into []byte) error {
	switch method {
	case elf.COMPRESS_ZLIB:
		r, err := zlib.NewReader(bytes.NewReader(stored))
		if err == nil {
			_, err = io.ReadFull(r, into)
		}
		return err
	case elf.COMPRESS_ZSTD:
		const largestWindow = 8 << 20
		r, err := zstd.NewReader(bytes.NewReader(stored), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(max(largestWindow, uint64(len(into)))))
		if err == nil {
			defer r.Close()
			_, err = io.ReadFull(r, into)
		}
		return err
	}
	return Malformed("unknown compression %d", method)
}
