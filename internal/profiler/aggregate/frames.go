package aggregate

import (
	"math/bits"
	"math/rand/v2"
)

// FrameSet is a Set of frames. Every frame of every sample is looked up in it,
// and with a Go map that was a quarter of the cost of walking a stack.
type FrameSet struct {
	Items []Frame
	// slots holds indices into Items, plus one. At most half are in use.
	slots []uint32
	// seed keeps a workload from choosing addresses that collide.
	seed [2]uint64
}

// Index returns a frame's place in Items, and adds it if it is new.
func (s *FrameSet) Index(frame Frame) uint32 {
	if 2*len(s.Items) >= len(s.slots) {
		s.grow()
	}
	slot := s.slotOf(frame)
	if *slot == 0 {
		s.Items = append(s.Items, frame)
		*slot = uint32(len(s.Items))
	}
	return *slot - 1
}

func (s *FrameSet) slotOf(frame Frame) *uint32 {
	high, low := bits.Mul64(frame.Address^s.seed[0], frame.Module^s.seed[1])
	high, low = bits.Mul64(high^low, 0x9e3779b97f4a7c15)
	for i, mask := high^low, uint64(len(s.slots)-1); ; i++ {
		if slot := &s.slots[i&mask]; *slot == 0 || s.Items[*slot-1] == frame {
			return slot
		}
	}
}

func (s *FrameSet) grow() {
	s.slots, s.seed = make([]uint32, max(2*len(s.slots), 256)), [2]uint64{rand.Uint64(), rand.Uint64()}
	for i, frame := range s.Items {
		*s.slotOf(frame) = uint32(i + 1)
	}
}

func (s *FrameSet) reset() {
	s.Items = s.Items[:0]
	clear(s.slots)
}
