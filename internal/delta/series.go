package delta

import (
	"container/list"
	"slices"
	"sync"
	"time"
	"unsafe"

	"go.opentelemetry.io/collector/pdata/pprofile"
)

// maxOwed is how many failed deltas a series sends again. With that many it
// makes no more, and its baseline waits, so the next delta covers the wait.
const maxOwed = 8

// span is one delta. Its id follows from its series and times.
type span struct {
	id         pprofile.ProfileID
	start, end uint64
	counts     []count
}

// series is the state of one sample type of one producer.
type series struct {
	key, origin hash

	mu       sync.Mutex
	baseline baseline
	started  bool
	// newest is the end of the latest reading. It is past the baseline's while that waits.
	newest uint64
	// owed is the deltas that the next consumer failed to take. It may have
	// stored them all the same, so each goes again unchanged, never merged with a later one.
	owed []span
	// returned is set if the series was evicted before.
	returned bool

	// The table's lock guards the rest. gone is written with both, or while there are no users.
	gone    bool
	users   int
	bytes   int
	seen    time.Time
	pace    time.Duration
	element *list.Element
	share   *share
	inShare *list.Element
}

func (s *series) size() int {
	const (
		fixed      = int(unsafe.Sizeof(series{})) + int(unsafe.Sizeof(share{})) + 256 // with its places in the table's maps and lists
		countBytes = int(unsafe.Sizeof(count{}))
		spanBytes  = int(unsafe.Sizeof(span{})) + 64
	)
	size := fixed + countBytes*(cap(s.baseline.counts)+cap(s.baseline.absent)) + int(unsafe.Sizeof(placement{}))*cap(s.baseline.layout)
	size += len(s.share.producer.Namespace) + len(s.share.producer.Service)
	for _, owed := range s.owed {
		size += spanBytes + countBytes*cap(owed.counts)
	}
	return size
}

// holdsBack reports whether there have been readings that no delta covers yet.
func (s *series) holdsBack() bool { return s.started && s.newest > s.baseline.end }

// newSpan returns the delta that ends at a reading, unless it would say nothing.
func (s *series) newSpan(start uint64, r reading, counts []count) []span {
	if len(counts) == 0 && (!r.periodic || start == r.end) {
		return nil
	}
	id := hashOf(appendNumber(appendNumber(s.key.appendTo(nil), start), r.end))
	return []span{{pprofile.ProfileID(id.appendTo(nil)), start, r.end, counts}}
}

// merge returns the deltas to send for a reading, oldest first, and leaves it to
// the caller to give back those that fail. keepFirst says whether a series' first reading is one.
func (s *series) merge(r reading, keepFirst bool, observe func(Event)) []span {
	waiting := len(s.owed) >= maxOwed
	due := s.takeOwed(r, observe)
	last, held := s.baseline.end, s.holdsBack()
	s.newest = max(s.newest, r.end)
	switch {
	case r.end == last:
		observe(handledDuplicate)
		return due
	case r.end < last:
		observe(handledOutOfOrder)
		return due
	case !s.started:
		observe(handledBaseline)
		s.started = true
		s.baseline.restart(r)
		if !keepFirst || s.returned {
			return nil
		}
		start := r.start
		if start == 0 {
			start = r.end
		}
		return s.newSpan(start, r, slices.Clone(s.baseline.counts))
	}
	before, reset := s.baseline.compare(r)
	switch {
	case reset != nil:
		observe(*reset)
		observe(handledBaseline)
		if held {
			observe(lostReset)
		}
		var absent []count
		if *reset == resetVanished {
			absent = s.baseline.absentFrom(r)
		}
		s.baseline.restart(r)
		s.baseline.absent = absent
		return due
	case waiting:
		observe(handledHeldBack)
		return due
	}
	observe(handledConverted)
	return append(due, s.newSpan(last, r, s.baseline.advance(r, before))...)
}

// takeOwed removes the owed deltas whose stacks a reading should have, and returns those that it does have.
func (s *series) takeOwed(r reading, observe func(Event)) (due []span) {
	s.owed = slices.DeleteFunc(s.owed, func(owed span) bool {
		switch {
		case owed.end > r.end:
			return false
		case r.hasAll(owed.counts):
			due = append(due, owed)
		default:
			observe(lostReset)
		}
		return true
	})
	return due
}
