package delta

import (
	"container/heap"
	"container/list"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// share is the memory that one producer's series hold.
type share struct {
	producer otlpprofile.Producer
	bytes    int
	// series has the newest at its back.
	series list.List
	// index is its place in the heap.
	index int
}

// shares finds the producer that holds the most. The table's lock guards it.
type shares struct {
	byProducer map[otlpprofile.Producer]*share
	bySize     shareHeap
}

func (ss *shares) add(s *series, producer otlpprofile.Producer) {
	if ss.byProducer[producer] == nil {
		ss.byProducer[producer] = &share{producer: producer}
		heap.Push(&ss.bySize, ss.byProducer[producer])
	}
	s.share = ss.byProducer[producer]
	s.inShare = s.share.series.PushBack(s)
}

func (ss *shares) grow(s *series, bytes int) {
	s.share.bytes += bytes
	heap.Fix(&ss.bySize, s.share.index)
}

func (ss *shares) remove(s *series) {
	ss.grow(s, -s.bytes)
	s.share.series.Remove(s.inShare)
	if s.share.series.Len() == 0 {
		heap.Remove(&ss.bySize, s.share.index)
		delete(ss.byProducer, s.share.producer)
	}
}

// victimFor returns the newest idle series of the largest producer, if that holds more than s's does.
func (ss *shares) victimFor(s *series) *series {
	largest := ss.bySize[0]
	for e := largest.series.Back(); e != nil && largest.bytes > s.share.bytes; e = e.Prev() {
		if victim := e.Value.(*series); victim.users == 0 {
			return victim
		}
	}
	return nil
}

// shareHeap has the largest first.
type shareHeap []*share

func (h *shareHeap) Len() int           { return len(*h) }
func (h *shareHeap) Less(i, j int) bool { return (*h)[i].bytes > (*h)[j].bytes }

func (h *shareHeap) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].index, all[j].index = i, j
}

func (h *shareHeap) Push(added any) {
	s := added.(*share)
	s.index = len(*h)
	*h = append(*h, s)
}

func (h *shareHeap) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return s
}
