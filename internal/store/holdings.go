package store

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// SampleType says what the values of a profile measure.
type SampleType struct {
	Name, Unit string
}

func (t SampleType) String() string { return t.Name + "/" + t.Unit }

// Holding is what the store has of one sample type.
type Holding struct {
	Type       SampleType
	Profiles   int64
	Start, End time.Time
}

// Holdings returns what the store has, ordered by sample type.
func (s *Store) Holdings() []Holding {
	byType := map[SampleType]summary{}
	for _, v := range s.views() {
		if v.profiles > 0 && !s.isMissing(v.segment) {
			sum := byType[v.segment.sampleType]
			sum.add(v.summary)
			byType[v.segment.sampleType] = sum
		}
	}
	var out []Holding
	for _, t := range slices.SortedFunc(maps.Keys(byType), compareTypes) {
		sum := byType[t]
		out = append(out, Holding{t, sum.profiles, time.Unix(0, sum.start), time.Unix(0, sum.end)})
	}
	return out
}

func compareTypes(a, b SampleType) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Unit, b.Unit))
}

// Size returns the bytes that count toward MaxSize.
func (s *Store) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	var size int64
	for _, seg := range s.segments {
		size += seg.diskSize()
	}
	for _, seg := range s.superseded {
		size += seg.diskSize()
	}
	return size
}
