//go:build linux && (amd64 || arm64)

package hotspot

const (
	// maxHeaps is more than the three of a segmented code cache.
	maxHeaps = 8
	// maxCodeCache is the VM's own limit.
	maxCodeCache = 2 << 30
	// maxHops bounds the way back through a segment map. A hop covers up to 254 segments, or fewer where free blocks were joined.
	maxHops = 4096
)

// span is a range of addresses.
type span struct{ start, end uint64 }

func (s span) has(address uint64) bool { return address-s.start < s.end-s.start }

// heap is a reserved part of the code cache. Its map has a byte for each segment, which is the distance back towards the start of its block.
type heap struct {
	span
	segmentMap uint64
	shift      uint8
}

// codeCache never changes once the VM has started.
type codeCache struct {
	span
	heaps []heap
}

// readCodeCache gives an empty one if the VM has yet to make it.
func readCodeCache(r *reader, t *tables) (c codeCache) {
	var addresses []uint64
	if only := t.statics["CodeCache::_heap"]; only != 0 {
		addresses = append(addresses, r.word(only))
	} else {
		array := r.word(t.static("CodeCache::_heaps"))
		length, data := r.get(array, t.field("GrowableArrayBase::_len", "GenericGrowableArray::_len")), r.get(array, t.field("GrowableArray<int>::_data"))
		for i := range min(length, maxHeaps) {
			addresses = append(addresses, r.word(data+8*i))
		}
	}
	memory, segmentMap, shift := t.field("CodeHeap::_memory"), t.field("CodeHeap::_segmap"), t.field("CodeHeap::_log2_segment_size")
	low, high := t.field("VirtualSpace::_low_boundary"), t.field("VirtualSpace::_high_boundary")
	for i, address := range addresses {
		space := address + uint64(memory.offset)
		h := heap{span{r.get(space, low), r.get(space, high)}, r.get(address+uint64(segmentMap.offset), low), uint8(r.get(address, shift))}
		if i == 0 {
			c.span = h.span
		}
		c.span = span{min(c.start, h.start), max(c.end, h.end)}
		if h.start == 0 || h.end <= h.start || c.end-c.start > 2*maxCodeCache || h.shift < 4 || h.shift > 16 {
			return codeCache{}
		}
		c.heaps = append(c.heaps, h)
	}
	return c
}

// blockAt returns the start of the block around an address, or zero.
func (c *codeCache) blockAt(r *reader, address uint64) uint64 {
	const free = 0xff
	for _, h := range c.heaps {
		if !h.has(address) {
			continue
		}
		segment := (address - h.start) >> h.shift
		for range maxHops {
			hop := r.at(h.segmentMap+segment, 1)
			if hop == nil || hop[0] == free || uint64(hop[0]) > segment {
				return 0
			}
			if hop[0] == 0 {
				return h.start + segment<<h.shift
			}
			segment -= uint64(hop[0])
		}
	}
	return 0
}
