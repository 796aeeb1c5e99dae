package delta

import (
	"cmp"
	"container/list"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	// A series is overdue once it has missed this many of its usual intervals.
	// Until it has shown one, that is taken to be firstPace.
	overdueIntervals = 3
	firstPace        = time.Minute
	// maxRemembered is how many evicted series are known if they return.
	maxRemembered = 16384
)

// table holds the series, within the limits of memory and staleness. A series'
// lock is never waited for while the table's is held.
type table struct {
	options *Options

	mu     sync.Mutex
	series map[hash]*series
	// bySeen has the series that moved on longest ago at its front.
	bySeen  list.List
	bytes   int
	shares  shares
	evicted *simplelru.LRU[hash, farewell]
	// debtors finds the series that owes a delta.
	debtors map[pprofile.ProfileID]*series
}

// farewell is an evicted series' last reading, and when that arrived.
type farewell struct {
	end  uint64
	seen time.Time
}

func newTable(options *Options) *table {
	evicted, _ := simplelru.NewLRU[hash, farewell](maxRemembered, nil) // fails only for a size below one
	return &table{
		options: options, series: map[hash]*series{}, evicted: evicted, debtors: map[pprofile.ProfileID]*series{},
		shares: shares{byProducer: map[otlpprofile.Producer]*share{}},
	}
}

// update calls change on a series that it makes if need be, with that series alone locked.
func (t *table) update(key hash, from origin, change func(*series)) {
	for done := false; !done; {
		t.mu.Lock()
		now := t.options.Now()
		t.expireLocked(now)
		s := t.series[key]
		if s == nil {
			s = t.add(key, from, now)
		}
		s.users++
		t.mu.Unlock()
		done = t.use(s, change)
	}
}

// revisit is update for a series that may have been evicted, and reports whether it was not.
func (t *table) revisit(s *series, change func(*series)) bool {
	t.mu.Lock()
	s.users++
	t.mu.Unlock()
	return t.use(s, change)
}

func (t *table) add(key hash, from origin, now time.Time) *series {
	s := &series{key: key, origin: from.id, seen: now, pace: firstPace}
	t.shares.add(s, from.producer)
	if last, ok := t.evicted.Peek(key); ok {
		t.evicted.Remove(key)
		// A late copy of an old reading must not become the baseline, or what followed it would count twice.
		if s.returned = true; !t.stale(last.seen, now) {
			s.baseline.end, s.newest, s.seen = last.end, last.end, last.seen
		}
	}
	t.series[key], s.element = s, t.bySeen.PushBack(s)
	return s
}

// use needs the caller to have counted itself among the series' users.
func (t *table) use(s *series, change func(*series)) (present bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last, started := s.newest, s.started
	var owed []pprofile.ProfileID
	if !s.gone {
		for _, span := range s.owed {
			owed = append(owed, span.id)
		}
		change(s)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	defer func() { s.users-- }()
	if s.gone {
		return false
	}
	for _, id := range owed {
		delete(t.debtors, id)
	}
	for _, span := range s.owed {
		t.debtors[span.id] = s
	}
	// Old readings do not keep a series fresh, so one whose clock went back begins again.
	now := t.options.Now()
	if s.newest != last {
		if started {
			s.pace = max(now.Sub(s.seen), s.pace/2)
		}
		s.seen = now
		t.bySeen.MoveToBack(s.element)
	}
	size := s.size()
	t.shares.grow(s, size-s.bytes)
	t.bytes, s.bytes = t.bytes+size-s.bytes, size
	t.makeRoom(s, now)
	return true
}

// makeRoom evicts series that seem to have ended, then those of a producer that holds
// more than the grown one's does, and failing that the grown one. Evicting the least recently
// used would take each series just before its next reading, and none would ever give a delta.
func (t *table) makeRoom(grown *series, now time.Time) {
	const maxLookedAt = 64
	e := t.bySeen.Front()
	for passed := 0; t.bytes > t.options.MaxBytes && e != nil && passed < maxLookedAt; {
		s := e.Value.(*series)
		if e = e.Next(); s.users == 0 && now.Sub(s.seen) > overdueIntervals*s.pace {
			t.evict(s, EvictedForMemory)
		} else {
			passed++
		}
	}
	for t.bytes > t.options.MaxBytes && grown.started && !grown.gone {
		victim := cmp.Or(t.shares.victimFor(grown), grown)
		t.options.Crowded(t.shares.bySize[0].producer, t.shares.bySize[0].bytes)
		t.evict(victim, EvictedForMemory)
	}
	if !grown.started {
		t.evict(grown, EvictedForMemory)
	}
}

func (t *table) stale(seen, now time.Time) bool { return now.Sub(seen) > t.options.MaxStaleness }

func (t *table) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expireLocked(t.options.Now())
}

func (t *table) expireLocked(now time.Time) {
	for e := t.bySeen.Front(); e != nil; {
		s := e.Value.(*series)
		if e = e.Next(); !t.stale(s.seen, now) {
			return
		} else if s.users == 0 {
			t.evict(s, evictedStale)
		}
	}
}

func (t *table) evict(s *series, why Event) {
	if s.started {
		t.options.Observe(why)
	}
	if s.holdsBack() {
		t.options.Observe(lostEvicted)
	}
	for _, span := range s.owed {
		delete(t.debtors, span.id)
		t.options.Observe(lostEvicted)
	}
	t.evicted.Add(s.key, farewell{s.baseline.end, s.seen})
	delete(t.series, s.key)
	t.bySeen.Remove(s.element)
	t.shares.remove(s)
	t.bytes -= s.bytes
	s.gone, s.baseline, s.owed = true, baseline{}, nil
}

func (t *table) debtor(id pprofile.ProfileID) *series {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.debtors[id]
}

func (t *table) usage() (series, bytes int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.series), t.bytes
}
