package dwarf

import (
	"bytes"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	pageBytes = 16 << 10
	// maxInflated limits one compressed section.
	maxInflated = 256 << 20
	maxPlain    = 256 << 10
)

type sectionID uint8

const (
	secInfo sectionID = iota
	secAbbrev
	secLine
	secStr
	secLineStr
	secStrOffsets
	secAddr
	secRanges
	secRngLists
	sectionCount
)

var sectionNames = [sectionCount]string{"info", "abbrev", "line", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists"}

func findSection(e *objfile.ELF, id sectionID) *objfile.Section {
	return e.Section(".debug_"+sectionNames[id], ".zdebug_"+sectionNames[id])
}

// section can be read at any page. A compressed one cannot, so it is packed
// again page by page, which takes half the memory of holding it inflated.
type section struct {
	offset, size uint64
	packed       [][]byte
	// plain holds a small section of text inflated, since each name would unpack another page.
	plain []byte
}

// newPacker makes its tables at the first page. Only a wrong option can fail it, or the unpacker.
func newPacker() *zstd.Encoder {
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(pageBytes), zstd.WithLowerEncoderMem(true))
	return packer
}

var unpacker = sync.OnceValue(func() *zstd.Decoder {
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	return decoder
})

func (w *work) loadSection(e *objfile.ELF, s *objfile.Section, packer *zstd.Encoder) section {
	switch {
	case s == nil || w.err != nil:
		return section{}
	case !e.Holds(s.Offset, s.Size):
		w.malformed("%s lies outside the file", s.Name)
		return section{}
	case !s.Compressed():
		return section{offset: s.Offset, size: s.Size}
	}
	stream, size, err := e.Inflate(s, maxInflated)
	if err != nil {
		w.fail(err)
		return section{}
	}
	defer stream.Close()
	loaded := section{size: size}
	if size <= maxPlain && strings.HasSuffix(s.Name, "str") {
		w.charge(int(size))
		loaded.plain = make([]byte, size)
		if _, err := io.ReadFull(stream, loaded.plain); err != nil {
			w.fail(err)
		}
		return loaded
	}
	page, scratch := make([]byte, pageBytes), make([]byte, 0, packer.MaxEncodedSize(pageBytes))
	for left := size; left > 0 && w.inTime(); left -= uint64(len(page)) {
		page = page[:min(left, pageBytes)]
		if _, err := io.ReadFull(stream, page); err != nil {
			w.fail(err)
			break
		}
		packed := bytes.Clone(packer.EncodeAll(page, scratch))
		w.charge(cap(packed))
		loaded.packed = push(w, loaded.packed, packed)
	}
	return loaded
}

// readPage fills a buffer from the start of a page.
func (s *section) readPage(e *objfile.ELF, start uint64, page []byte) error {
	if s.plain != nil {
		copy(page, s.plain[start:])
		return nil
	} else if s.packed != nil {
		unpacked, err := unpacker().DecodeAll(s.packed[start/pageBytes], page[:0])
		copy(page, unpacked) // it does not promise to stay in the buffer
		return err
	}
	if n, err := e.ReadAt(page, int64(s.offset+start)); n < len(page) {
		return err
	}
	return nil
}
