package symbolize

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/ulikunitz/xz/lzma"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
)

const (
	// maxMiniDebugInfo limits the section, both as it is stored and inflated.
	maxMiniDebugInfo = 32 << 20
	// maxBlocks and maxChunks limit the decoder's fresh starts, each of which allocates.
	maxBlocks = 1024
	maxChunks = 4096
)

// readMiniDebugInfo reads the small ELF file, compressed with xz, in which
// Fedora and its kin keep the symbols that the dynamic table lacks.
func readMiniDebugInfo(e *objfile.ELF, s *objfile.Section, reserve dwarf.Reserve) (*objfile.ELF, int, error) {
	if err := reserve(int(min(s.Size, maxMiniDebugInfo))); err != nil {
		return nil, 0, err
	}
	stored, err := e.Bytes(s.Offset, s.Size, maxMiniDebugInfo)
	if err != nil {
		return nil, 0, err
	}
	image, err := inflateXZ(stored, reserve)
	if err != nil {
		return nil, 0, err
	}
	inner, err := objfile.ReadELF(bytes.NewReader(image), uint64(len(image)))
	if err != nil {
		return nil, 0, err
	}
	const sectionBytes = 128
	return inner, len(image) + sectionBytes*(len(inner.Sections)+len(inner.Segments)), nil
}

// inflateXZ takes the container apart itself: xz.Reader allocates as large a
// dictionary as a header asks for, up to 4 GiB.
func inflateXZ(stored []byte, reserve dwarf.Reserve) ([]byte, error) {
	blocks, total, err := splitXZ(stored)
	if err == nil {
		err = reserve(len(stored) + 2*total) // a dictionary is as large as its block
	}
	if err != nil {
		return nil, err
	}
	image := make([]byte, total)
	rest := image
	for _, b := range blocks {
		r, err := lzma.Reader2Config{DictCap: max(b.size, lzma.MinDictCap)}.NewReader2(bytes.NewReader(b.chunks))
		if err == nil {
			_, err = io.ReadFull(r, rest[:b.size])
		}
		if err != nil {
			return nil, objfile.Malformed("MiniDebugInfo: %v", err)
		}
		rest = rest[b.size:]
	}
	return image, nil
}

// xzBlock is a run of LZMA2 chunks, with the size that they inflate to.
type xzBlock struct {
	chunks []byte
	size   int
}

func splitXZ(data []byte) (blocks []xzBlock, total int, err error) {
	const headerBytes, longestChunkHeader = 12, 6
	if len(data) < headerBytes || !bytes.HasPrefix(data, []byte("\xfd7zXZ\x00")) {
		return nil, 0, objfile.Malformed("MiniDebugInfo is not in the xz format")
	}
	checkBytes := 0
	if check := int(data[7] & 0xf); check != 0 {
		checkBytes = 4 << ((check - 1) / 3)
	}
	size16 := func(at int) int { return int(binary.BigEndian.Uint16(data[at:])) + 1 }
	for at, chunks := headerBytes, 0; at < len(data) && len(blocks) < maxBlocks && total <= maxMiniDebugInfo; {
		if data[at] == 0 { // the index, which follows the last block
			return blocks, total, nil
		}
		at += 4 * (int(data[at]) + 1)
		start, size := at, 0
		for ; at+longestChunkHeader < len(data) && data[at] != 0 && chunks < maxChunks && size <= maxMiniDebugInfo; chunks++ {
			switch control := int(data[at]); {
			case control < 0x80: // stored as it is
				size, at = size+size16(at+1), at+3+size16(at+1)
			case control < 0xc0:
				size, at = size+control&0x1f<<16+size16(at+1), at+5+size16(at+3)
			default: // with new properties
				size, at = size+control&0x1f<<16+size16(at+1), at+6+size16(at+3)
			}
		}
		if at >= len(data) || data[at] != 0 {
			break
		}
		blocks, total = append(blocks, xzBlock{data[start : at+1], size}), total+size
		at = (at+4)&^3 + checkBytes
	}
	return nil, 0, objfile.Malformed("MiniDebugInfo is cut short, or is over %d bytes, %d blocks or %d chunks", maxMiniDebugInfo, maxBlocks, maxChunks)
}
