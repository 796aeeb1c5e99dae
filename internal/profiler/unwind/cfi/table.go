package cfi

import (
	"encoding/binary"
	"sort"
	"sync"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// block is the entries that one read takes.
	block    = 128
	maxMarks = 512
)

var idleBlocks = sync.Pool{New: func() any { return new([8 * block]byte) }}

// table is the sorted list of functions in .eh_frame_hdr. It stays in the file.
type table struct {
	// offset is its own. Its entries count from the address base, and .eh_frame is at the address section.
	offset, count, base, section uint64
	// marks are the starts of every stride-th function but the first, which spare a search most of its reads.
	marks  []uint64
	stride uint64
}

func (t *table) mark(e *objfile.ELF) error {
	t.stride = max(block, t.count/maxMarks+1)
	for i := t.stride; i < t.count; i += t.stride {
		start, err := t.startOf(e, i)
		if err != nil {
			return err
		}
		t.marks = append(t.marks, start)
	}
	return nil
}

func (t *table) address(field []byte) uint64 {
	return t.base + uint64(int32(binary.LittleEndian.Uint32(field)))
}

func (t *table) startOf(e *objfile.ELF, i uint64) (uint64, error) {
	data, err := e.Bytes(t.offset+8*i, 4, 4)
	if err != nil {
		return 0, err
	}
	return t.address(data), nil
}

func (t *table) search(e *objfile.ELF, address uint64) (*listing, error) {
	low := t.stride * uint64(sort.Search(len(t.marks), func(i int) bool { return t.marks[i] > address }))
	high := min(low+t.stride, t.count)
	for high-low > block {
		middle := (low + high) / 2
		if start, err := t.startOf(e, middle); err != nil {
			return nil, err
		} else if start <= address {
			low = middle
		} else {
			high = middle
		}
	}
	buffer := idleBlocks.Get().(*[8 * block]byte)
	defer idleBlocks.Put(buffer)
	data := buffer[:8*(high-low)]
	if err := e.Fill(data, t.offset+8*low); err != nil {
		return nil, err
	}
	after := sort.Search(len(data)/8, func(i int) bool { return t.address(data[8*i:]) > address })
	if after == 0 {
		return nil, nil
	}
	return &listing{start: t.address(data[8*after-8:]), entry: t.address(data[8*after-4:]) - t.section}, nil
}
