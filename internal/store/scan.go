package store

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// scan is one pass over the files that a selection may match. It feeds either rows or lines.
type scan struct {
	matcher
	rows  *merger
	lines *plotter

	damagedFiles int
	matched      summary
	hasType      bool
	sampleType   SampleType
	averaged     bool
	// latest is the series of the matching profile that ends last, whose period a result shows.
	latest series

	dictionary entries
	segment    segmentReader
	rollup     rollupReader
	classes    digestTable // by series and encoded labels, in this file
	byLabelSet []labelSetClass
	rowClasses []class
	// isFileInRange is set if the range has every profile of the roll-up being read.
	isFileInRange bool
	labels        []otlpprofile.Label
}

// class stands for the samples of one series that have the same labels.
type class int32

// unmatched is the class of samples that the filters reject.
const unmatched class = -1

func newScan(sel Selection, maxKeys int) *scan {
	sc := &scan{matcher: matcher{
		Selection: sel, from: unixNanos(sel.From), to: unixNanos(sel.To), seed: rand.Uint64(),
		gauges: gauges{byLabels: map[digest]*gauge{}, seed: rand.Uint64()}, maxKeys: maxKeys, keys: map[string]bool{}, values: map[string]map[string]bool{},
	}}
	sc.entries, sc.segment.dictionary, sc.rollup.dictionary = &sc.dictionary, &sc.dictionary, &sc.dictionary
	for _, f := range sel.Filters {
		sc.values[f.Key] = map[string]bool{}
	}
	return sc
}

// unixNanos is t.UnixNano for any t, held within what a profile can have.
func unixNanos(t time.Time) int64 {
	switch {
	case t.Before(time.Unix(0, 0)):
		return 0
	case t.After(time.Unix(0, math.MaxInt64)):
		return math.MaxInt64
	}
	return t.UnixNano()
}

// beginFile follows the loading of a dictionary.
func (sc *scan) beginFile(t SampleType) {
	sc.matcher.beginFile(t)
	sc.classes.clear()
	if sc.rows != nil {
		sc.rows.beginFile()
	}
}

// readSegment counts the matching profiles of the open segment, of only some series unless that is nil.
func (sc *scan) readSegment(ctx context.Context, t SampleType, only map[uint64]bool) error {
	damage := sc.segment.load(ctx)
	if damage != nil && !isDamage(damage) {
		return damage
	}
	sc.beginFile(t)
	return cmp.Or(sc.segment.eachProfile(ctx, func(rec record) error {
		if !sc.touches(rec) || only != nil && !only[rec.series] {
			return nil
		}
		of := sc.series(rec.series)
		if wanted, err := sc.admit(of, rec); !wanted || err != nil {
			return err
		}
		if rec.length == 0 || sc.rows == nil && !sc.needsLabels {
			return sc.countWhole(of, rec)
		}
		return sc.readProfile(of, rec)
	}), damage)
}

func (sc *scan) readProfile(of *seriesState, rec record) error {
	matched := false
	err := sc.segment.eachSample(rec, func(s sample) error {
		c, err := sc.classOf(of, s.labels)
		if c == unmatched || err != nil {
			return err
		}
		if matched = true; sc.rows != nil {
			sc.rows.addEncoded(c, s.stack, s.value)
			return nil
		}
		return sc.lines.add(c, rec, s.value)
	})
	if err != nil || !matched {
		return err
	}
	return sc.count(of, rec)
}

// countWhole counts a profile whose samples, if it has any, need not be told apart.
func (sc *scan) countWhole(of *seriesState, rec record) error {
	if len(of.failed) > 0 || sc.dictionary.err != nil {
		return nil
	}
	if sc.lines != nil {
		if of.whole == unmatched {
			of.whole = sc.lines.class(of, nil)
		}
		if err := sc.lines.add(of.whole, rec, rec.total); err != nil {
			return err
		}
	}
	return sc.count(of, rec)
}

// count notes a profile that has a part in the result.
func (sc *scan) count(of *seriesState, rec record) error {
	if sc.hasType && sc.sampleType != sc.fileType {
		return &MixedUnitsError{sc.fileType, sc.sampleType}
	}
	sc.hasType, sc.sampleType = true, sc.fileType
	if g := of.gauge; g != nil {
		g.selected, g.bySamples = true, len(of.failed) > 0
	}
	if sc.covers(rec) {
		if sc.matched.profiles == 0 || cmp.Or(cmp.Compare(rec.end(), sc.matched.end), cmp.Compare(of.period, sc.latest.period)) > 0 {
			sc.latest = of.series
		}
		sc.matched.addRecord(rec)
		sc.averaged = sc.averaged || of.gauge != nil
	}
	return nil
}

// admit reports whether the samples of a profile that touches the range need a look.
func (sc *scan) admit(of *seriesState, rec record) (bool, error) {
	if !sc.covers(rec) && of.gauge != nil {
		return false, nil
	}
	sc.noteSeries(of)
	if g := of.gauge; g != nil {
		// Whether or not any of its samples match, it is one of those to divide by.
		if sc.gauges.add(g, rec.last()); sc.gauges.size > sc.MemoryLimit/4 {
			return false, ErrTooManySeries
		}
		if sc.lines != nil {
			sc.lines.addMeasurement(g, rec)
		}
	}
	return !of.excluded, nil
}

// touches reports whether a profile may have a part in the result. A timeline
// draws the beginning of one that ends after the range.
func (sc *scan) touches(rec record) bool {
	return sc.covers(rec) || sc.lines != nil && rec.start < sc.to && rec.last() >= sc.from
}

func (sc *scan) classOf(of *seriesState, labels []byte) (c class, err error) {
	key := xxh3.Hash128Seed(labels, sc.seed)
	key.Lo ^= of.id * goldenRatio
	if known, ok := sc.classes.get(key); ok {
		return class(known), nil
	}
	sc.labels = sc.dictionary.appendLabels(sc.labels[:0], labels)
	switch {
	case sc.dictionary.err != nil || !sc.matches(of, sc.labels):
		c = unmatched
	case sc.rows != nil:
		c, err = sc.rows.class(of, sc.labels)
	default:
		c = sc.lines.class(of, sc.labels)
	}
	sc.classes.cache(key, uint32(c))
	return c, err
}
