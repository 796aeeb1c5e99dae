package objfile

import (
	"errors"
	"io"
)

const (
	bufferPageBytes = 4096
	bufferPages     = 16
)

// Buffered returns the same file, behind a buffer of its last few pages. It is for many small reads
// that move through several tables at once. Not safe for concurrent use.
func (e *ELF) Buffered() *ELF {
	buffered := *e
	buffered.ReaderAt = &pageBuffer{file: e.ReaderAt}
	return &buffered
}

// pageBuffer holds its pages in the order of their last use, the latest first.
type pageBuffer struct {
	file  io.ReaderAt
	pages []page
}

type page struct {
	start int64
	data  []byte
}

func (b *pageBuffer) ReadAt(to []byte, offset int64) (n int, err error) {
	if len(to) >= bufferPageBytes || offset < 0 {
		return b.file.ReadAt(to, offset)
	}
	for n < len(to) {
		within := offset % bufferPageBytes
		data, err := b.pageAt(offset - within)
		if err != nil {
			return n, err
		} else if within >= int64(len(data)) {
			return n, io.EOF
		}
		copied := copy(to[n:], data[within:])
		n, offset = n+copied, offset+int64(copied)
	}
	return n, nil
}

func (b *pageBuffer) pageAt(start int64) ([]byte, error) {
	i := 0
	for i < len(b.pages) && b.pages[i].start != start {
		i++
	}
	if i == len(b.pages) {
		if i < bufferPages {
			b.pages = append(b.pages, page{data: make([]byte, bufferPageBytes)})
		}
		i = len(b.pages) - 1
		data := b.pages[i].data[:bufferPageBytes]
		n, err := b.file.ReadAt(data, start)
		if err != nil && !errors.Is(err, io.EOF) {
			b.pages = b.pages[:i]
			return nil, err
		}
		b.pages[i] = page{start, data[:n]}
	}
	found := b.pages[i]
	copy(b.pages[1:], b.pages[:i])
	b.pages[0] = found
	return found.data, nil
}
