//go:build linux && (amd64 || arm64)

package jit

import (
	"slices"
	"sort"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
)

// maxRecent keeps an insertion cheap, however many entries there are.
const maxRecent = 2048

// entry is a range of generated code.
type entry struct {
	start, end uint64
	function   *aggregate.Function
	// number counts up as entries are added.
	number uint64
}

func (e entry) bytes() int { return 40 + e.function.Bytes() }

// entries are in order, and do not overlap.
type entries []entry

func (es entries) firstEndingAfter(address uint64) int {
	return sort.Search(len(es), func(i int) bool { return es[i].end > address })
}

// index finds the newest entry at an address. One that a newer overlaps is gone as a whole, since its code is.
type index struct {
	settled, recent entries
	bytes           int
	// added counts entries, and passed the settled ones that were found gone already.
	added  uint64
	passed int
	// thinned is set once entries have been dropped for room.
	thinned bool
}

func (x *index) find(address uint64) *entry {
	for _, es := range []entries{x.recent, x.settled} {
		if i := es.firstEndingAfter(address); i < len(es) && es[i].start <= address && es[i].function != nil {
			return &es[i]
		}
	}
	return nil
}

func (x *index) add(e entry) {
	e.number, x.added = x.added, x.added+1
	for i := x.settled.firstEndingAfter(e.start); i < len(x.settled) && x.settled[i].start < e.end; i++ {
		if old := &x.settled[i]; old.function != nil {
			x.bytes -= old.bytes()
			old.function = nil
		} else {
			x.passed++
		}
	}
	from := x.recent.firstEndingAfter(e.start)
	to := from
	for ; to < len(x.recent) && x.recent[to].start < e.end; to++ {
		x.bytes -= x.recent[to].bytes()
	}
	x.recent, x.bytes = slices.Replace(x.recent, from, to, e), x.bytes+e.bytes()
	if len(x.recent) >= maxRecent || x.passed > len(x.settled) {
		x.settle()
	}
}

func (x *index) settle() {
	x.settled = slices.DeleteFunc(x.settled, func(e entry) bool { return e.function == nil })
	// The merge goes from the end, and so needs no second array.
	s, r := len(x.settled)-1, len(x.recent)-1
	x.settled = append(x.settled, x.recent...)
	for to := len(x.settled) - 1; r >= 0; to-- {
		if s >= 0 && x.settled[s].start > x.recent[r].start {
			x.settled[to], s = x.settled[s], s-1
		} else {
			x.settled[to], r = x.recent[r], r-1
		}
	}
	x.recent, x.passed = nil, 0
}

// dropOld drops the oldest quarter, and returns how many that is. Keeping old ones and refusing new would leave wrong names on reused addresses.
func (x *index) dropOld() (dropped uint64) {
	x.settle()
	numbers := make([]uint64, len(x.settled))
	for i, e := range x.settled {
		numbers[i] = e.number
	}
	slices.Sort(numbers)
	x.settled = slices.DeleteFunc(x.settled, func(e entry) bool {
		if e.number <= numbers[len(numbers)/4] {
			x.bytes, dropped = x.bytes-e.bytes(), dropped+1
		}
		return e.number <= numbers[len(numbers)/4]
	})
	x.thinned = true
	return dropped
}
