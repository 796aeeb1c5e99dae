package store

import (
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/otelcol-perf/otelcol-perf/internal/store/presence"
)

// snapshotContext is how far outside a range the snapshots of a gauge are looked
// at, to learn its interval and whether it was observed at the range's edges.
const snapshotContext = 10 * time.Minute

const sourceCost = 250

// source is what observes a series, across all the files that have it: the
// series itself, or the profiler of its machine.
type source struct {
	presence.Source
	// snapshots is how many a gauge has in the range.
	snapshots int64
	// selected is set once it has a part in the result, and bySamples if only its samples match the filters.
	selected, bySamples bool
}

// mean returns what a sum over a gauge's profiles adds to a mean.
func (s *source) mean(sum int64) float64 { return float64(sum) / float64(s.snapshots) * s.Weight }

// sources is those of one scan.
type sources struct {
	byKey map[digest]*source
	seed  uint64
	// size is the bytes that series which may match have added, and spare those that others have.
	size, spare, limit int
	// passedOver is set once a series was not followed, since nothing of it could match in that file.
	passedOver bool
	// wanted has the series that match anywhere by their samples, as an earlier scan found them.
	wanted map[digest]bool
}

func newSources(limit int) sources {
	return sources{byKey: map[digest]*source{}, seed: rand.Uint64(), limit: limit}
}

// of returns nil if a series can tell nothing about the result.
func (ss *sources) of(t SampleType, of *seriesState) *source {
	text := appendText(appendText(nil, t.Unit), variantOf(t, of.series))
	ofMachine := !of.averaged && of.isOfMachine()
	if ofMachine {
		text = appendText(appendText(append(text, 1), of.scope), of.value(keyHost))
	} else {
		text = append(text, 0)
		for _, l := range of.labels {
			text = appendLabelText(text, l)
		}
	}
	key := xxh3.Hash128Seed(text, ss.seed)
	if of.excluded && !ofMachine && !ss.wanted[key] {
		ss.passedOver = true
		return nil
	}
	if ss.byKey[key] == nil && ss.charge(of, sourceCost) {
		ss.byKey[key] = new(source)
	}
	return ss.byKey[key]
}

// charge reports whether there is room. Series that do not match have their own, so that they cannot fail a query.
func (ss *sources) charge(of *seriesState, bytes int) bool {
	if of.excluded {
		ss.spare += bytes
		return ss.spare <= ss.limit/2
	}
	ss.size += bytes
	return true
}

// add notes the time of a profile.
func (ss *sources) add(of *seriesState, rec record) error {
	if !ss.charge(of, 0) {
		return nil
	}
	before := of.source.Size()
	if of.averaged || rec.duration == 0 {
		of.source.AddSnapshot(rec.last(), of.interval)
	} else {
		of.source.AddProfile(rec.start, rec.end())
	}
	ss.charge(of, of.source.Size()-before)
	if ss.size > ss.limit {
		return ErrTooManySeries
	}
	return nil
}

// forSecondScan reports true if a series that matches by its samples may have
// had profiles passed over. Its mean has to divide by those too.
func (ss *sources) forSecondScan() (wanted map[digest]bool, needed bool) {
	if !ss.passedOver || ss.wanted != nil {
		return ss.wanted, false
	}
	for key, s := range ss.byKey {
		if s.bySamples {
			if wanted == nil {
				wanted = map[digest]bool{}
			}
			wanted[key] = true
		}
	}
	return wanted, wanted != nil
}

// settle completes the sources that have a part in the result, and returns the time in which any was observed.
func (sc *scan) settle() presence.Spans {
	var selected []*presence.Source
	for _, s := range sc.sources.byKey {
		if s.selected {
			s.Settle()
			selected = append(selected, &s.Source)
		}
	}
	if sc.averaged {
		presence.Weigh(selected, sc.from, sc.to)
	}
	return presence.Union(selected)
}
