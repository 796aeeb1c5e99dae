package dwarf

import "math"

// The kinds of entry in .debug_rnglists.
const (
	rangeEnd = iota
	rangeBaseIndex
	rangeIndexIndex
	rangeIndexLength
	rangeOffsets
	rangeBase
	rangeStartEnd
	rangeStartLength
)

// span is a range of code, with the index of what it belongs to.
type span struct {
	low, high uint64
	owner     int32
}

// discarded reports whether an address is what linkers give to code that they left out.
func discarded(address uint64) bool {
	return address <= 1 || address >= math.MaxUint64-1 || address|1 == math.MaxUint32
}

func (s *source) address(h *header, v value) uint64 {
	if v.class == addressIndex {
		return s.indexedAddress(h, v.n)
	}
	return v.n
}

func (s *source) indexedAddress(h *header, index uint64) uint64 {
	return s.cursors[secAddr].seek(h.root.values[atAddrBase].n + index*uint64(h.addressSize)).uint(h.addressSize)
}

// appendSpans adds the code of an entry.
func (s *source) appendSpans(spans []span, h *header, e *entry, owner int32) []span {
	add := func(low, high uint64) {
		if low < high && !discarded(low) {
			spans = push(s.work, spans, span{low, high, owner})
		}
	}
	switch list, high := e.values[atRanges], e.values[atHighPC]; {
	case list.class != absent && h.version < 5:
		s.readRanges(h, list.n, add)
	case list.class == rangesIndex:
		base := h.root.values[atRngListsBase].n
		s.readRangeList(h, base+s.cursors[secRngLists].seek(base+list.n*uint64(h.offsetSize)).uint(h.offsetSize), add)
	case list.class != absent:
		s.readRangeList(h, list.n, add)
	case high.class == constant:
		low := s.address(h, e.values[atLowPC])
		add(low, low+high.n)
	case high.class != absent:
		add(s.address(h, e.values[atLowPC]), s.address(h, high))
	}
	return spans
}

// readRanges reads a list of the kind that came before DWARF 5.
func (s *source) readRanges(h *header, offset uint64, add func(low, high uint64)) {
	base, live := s.address(h, h.root.values[atLowPC]), true
	for c := s.cursors[secRanges].seek(offset); s.err == nil; {
		switch low, high := c.uint(h.addressSize), c.uint(h.addressSize); {
		case low == 0 && high == 0:
			return
		case low == math.MaxUint64>>(64-8*h.addressSize):
			base, live = high, !discarded(high)
		case live:
			add(base+low, base+high)
		}
	}
}

func (s *source) readRangeList(h *header, offset uint64, add func(low, high uint64)) {
	base, live := s.address(h, h.root.values[atLowPC]), true
	for c := s.cursors[secRngLists].seek(offset); s.err == nil; {
		switch kind := c.byte(); kind {
		case rangeEnd:
			return
		case rangeBaseIndex:
			base = s.indexedAddress(h, c.uleb())
			live = !discarded(base)
		case rangeBase:
			base = c.uint(h.addressSize)
			live = !discarded(base)
		case rangeOffsets:
			if low, high := c.uleb(), c.uleb(); live {
				add(base+low, base+high)
			}
		case rangeIndexIndex:
			add(s.indexedAddress(h, c.uleb()), s.indexedAddress(h, c.uleb()))
		case rangeIndexLength:
			low := s.indexedAddress(h, c.uleb())
			add(low, low+c.uleb())
		case rangeStartEnd:
			add(c.uint(h.addressSize), c.uint(h.addressSize))
		case rangeStartLength:
			low := c.uint(h.addressSize)
			add(low, low+c.uleb())
		default:
			s.malformed("unknown kind %d of range at %#x", kind, c.at)
		}
	}
}
