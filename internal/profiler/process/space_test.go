package process

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestALongListStaysInOrderWhereverItGrows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s space
		want, lowest := map[uint64]uint64{}, uint64(1<<20)
		add := func(page uint64) {
			want[page] = uint64(len(want))
			s.insert(&Mapping{Start: page, End: page + 1, Offset: want[page]})
		}
		for range 20 {
			for range rapid.IntRange(0, 100).Draw(t, "downwards") {
				lowest -= 2
				add(lowest)
			}
			if page := lowest + rapid.Uint64Range(0, 1000).Draw(t, "page") - 100; rapid.Bool().Draw(t, "add") {
				add(page)
			} else {
				s.remove(page)
				delete(want, page)
			}
		}
		require.Len(t, s.mappings, len(want))
		require.True(t, slices.IsSortedFunc(s.mappings, func(a, b *Mapping) int { return cmp.Compare(a.Start, b.Start) }))
		for page, offset := range want {
			if m := s.find(page); m == nil || m.Offset != offset {
				t.Fatalf("page %d has %+v", page, m)
			}
		}
	})
}
