package otlpprofile

import (
	"hash/maphash"
	"math/bits"

	"go.opentelemetry.io/collector/pdata/pprofile"
)

// stackIndex finds the entries of a stack table. Stacks are most of a large
// profile, and a map would hold a copy of each, and hash them all again as it grew.
type stackIndex struct {
	slots []stackSlot
	count int
}

// stackSlot is empty if its index is zero.
type stackSlot struct {
	hash  uint32
	index int32
}

var stackSeed = maphash.MakeSeed()

// reserve makes room for n more stacks.
func (x *stackIndex) reserve(n int) {
	if 2*(x.count+n) <= len(x.slots) {
		return
	}
	old := x.slots
	x.slots = make([]stackSlot, 1<<bits.Len(uint(2*(x.count+n))))
	for _, slot := range old {
		if slot.index != 0 {
			*x.probe(slot.hash, func(int32) bool { return false }) = slot
		}
	}
}

// probe returns the slot with this hash whose index matches, or else an empty one.
func (x *stackIndex) probe(hash uint32, matches func(index int32) bool) *stackSlot {
	mask := uint32(len(x.slots) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		if slot := &x.slots[i]; slot.index == 0 || slot.hash == hash && matches(slot.index) {
			return slot
		}
	}
}

// intern returns the index of a stack, whose locations are also given as bytes, and adds it if it is new.
func (x *stackIndex) intern(table pprofile.StackSlice, locations []int32, encoded []byte) (index int32, added bool) {
	x.reserve(1)
	hash := uint32(maphash.Bytes(stackSeed, encoded))
	slot := x.probe(hash, func(index int32) bool {
		other := table.At(int(index)).LocationIndices()
		same := other.Len() == len(locations)
		for i := 0; same && i < len(locations); i++ {
			same = other.At(i) == locations[i]
		}
		return same
	})
	if slot.index != 0 {
		return slot.index, false
	}
	*slot, x.count = stackSlot{hash, int32(table.Len())}, x.count+1
	table.AppendEmpty().LocationIndices().Append(locations...)
	return slot.index, true
}
