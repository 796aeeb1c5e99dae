package objfile

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"strings"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

// maxWindow limits the history that zstd may ask for. It is enough for every level up to 19.
const maxWindow = 8 << 20

// Compressed reports whether a section must be inflated before it can be read.
func (s *Section) Compressed() bool {
	return s.Flags&elf.SHF_COMPRESSED != 0 || strings.HasPrefix(s.Name, ".zdebug_")
}

// Contents reads a whole section, inflated if need be, unless that is more than limit bytes.
func (e *ELF) Contents(s *Section, limit uint64) ([]byte, error) {
	if !s.Compressed() {
		return e.Bytes(s.Offset, s.Size, limit)
	}
	stream, size, err := e.Inflate(s, limit)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	data := make([]byte, size)
	if _, err := io.ReadFull(stream, data); err != nil {
		return nil, err
	}
	return data, nil
}

// Inflate opens a compressed section and returns its size, unless that is more
// than limit bytes. A stream that ends before that size is malformed.
func (e *ELF) Inflate(s *Section, limit uint64) (io.ReadCloser, uint64, error) {
	headerSize := uint64(12)
	if s.Flags&elf.SHF_COMPRESSED != 0 {
		headerSize = 3 * uint64(e.WordSize)
	}
	if !e.Holds(s.Offset, s.Size) || s.Size < headerSize || s.Size > limit {
		return nil, 0, Malformed("%s has %d bytes at offset %d", s.Name, s.Size, s.Offset)
	}
	header, err := e.Bytes(s.Offset, headerSize, headerSize)
	if err != nil {
		return nil, 0, err
	}
	method, size := elf.COMPRESS_ZLIB, binary.BigEndian.Uint64(header[4:]) // after "ZLIB"
	if f := e.Fields(header); s.Flags&elf.SHF_COMPRESSED != 0 {
		method, size = elf.CompressionType(uint32(f.Word())), f.Word()
	}
	if size > limit {
		return nil, 0, Malformed("%s inflates to %d bytes, over the limit of %d", s.Name, size, limit)
	}
	stream := &inflater{name: s.Name, left: size, stored: storedBytes{Reader: io.NewSectionReader(e, int64(s.Offset+headerSize), int64(s.Size-headerSize))}}
	switch method {
	case elf.COMPRESS_ZLIB:
		stream.ReadCloser, err = zlib.NewReader(&stream.stored)
	case elf.COMPRESS_ZSTD:
		var d *zstd.Decoder
		if d, err = zstd.NewReader(&stream.stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderMaxMemory(maxWindow)); err == nil {
			stream.ReadCloser = d.IOReadCloser()
		}
	default:
		err = errors.New("unknown compression")
	}
	if err != nil {
		return nil, 0, stream.explain(err)
	}
	return stream, size, nil
}

// inflater tells a failure to read, which may pass, from bad content.
type inflater struct {
	io.ReadCloser
	name   string
	left   uint64
	stored storedBytes
}

func (i *inflater) Read(p []byte) (int, error) {
	if i.left == 0 {
		return 0, io.EOF
	}
	n, err := i.ReadCloser.Read(p[:min(uint64(len(p)), i.left)])
	i.left -= uint64(n)
	if err != nil && i.left > 0 {
		return n, i.explain(err)
	}
	return n, nil
}

func (i *inflater) explain(err error) error {
	return cmp.Or(i.stored.err, Malformed("%s: %v", i.name, err))
}

type storedBytes struct {
	io.Reader
	err error
}

func (s *storedBytes) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = err
	}
	return n, err
}
