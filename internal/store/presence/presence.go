// Package presence works out, from the moments at which series were measured,
// when each of them existed. A mean over time weighs each series by that.
//
// A series exists from a measurement until the next is due, and through missed
// ones. The result does not depend on the order in which moments are added.
package presence

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"
)

const (
	// A silence longer than both of these is an absence, and not missed measurements.
	maxSilence       = int64(5 * time.Minute)
	maxSilentPeriods = 4

	// assumedPeriod is used if no series was measured twice.
	assumedPeriod = int64(time.Minute)
	// maxPeriod keeps the arithmetic from overflowing.
	maxPeriod = int64(24 * time.Hour)
)

// Series is the measurements of one thing. Times are Unix nanoseconds.
type Series struct {
	// Count is how many there are.
	Count int64
	// Spans is when it existed. Settle sets it.
	Spans Spans

	runs   []run // in order, more than maxSilence apart
	period int64
}

type run struct{ first, last int64 }

// Add notes a measurement, and reports whether that took more memory.
func (s *Series) Add(at int64) (grew bool) {
	at = min(at, math.MaxInt64-maxPeriod)
	s.Count++
	i := sort.Search(len(s.runs), func(i int) bool { return at-s.runs[i].last <= maxSilence })
	if i == len(s.runs) || s.runs[i].first-at > maxSilence {
		s.runs = slices.Insert(s.runs, i, run{at, at})
		return true
	}
	r := &s.runs[i]
	r.first, r.last = min(r.first, at), max(r.last, at)
	if i+1 < len(s.runs) && s.runs[i+1].first-r.last <= maxSilence {
		r.last = s.runs[i+1].last
		s.runs = slices.Delete(s.runs, i+1, i+2)
	}
	return false
}

// ownPeriod is the usual time between measurements, or 0 if it cannot be told.
func (s *Series) ownPeriod() int64 {
	var within, between int64
	for i, r := range s.runs {
		within += r.last - r.first
		if i > 0 {
			gap := r.first - s.runs[i-1].last
			between = min(cmp.Or(between, gap), gap)
		}
	}
	if within > 0 {
		return max(1, within/(s.Count-int64(len(s.runs))))
	}
	return min(between, maxPeriod)
}

// Settle sets the Spans of each series, and returns the time in which any existed.
func Settle(all []*Series) Spans {
	var periods []int64
	for _, s := range all {
		if s.period = s.ownPeriod(); s.period > 0 {
			periods = append(periods, s.period)
		}
	}
	usual := assumedPeriod
	if slices.Sort(periods); len(periods) > 0 {
		usual = periods[len(periods)/2]
	}
	var union Spans
	for _, s := range all {
		s.period, s.Spans = cmp.Or(s.period, usual), nil
		for _, r := range s.runs {
			if n := len(s.Spans); n > 0 && r.first-s.Spans[n-1].last <= maxSilentPeriods*s.period {
				r.first, s.Spans = s.Spans[n-1].start, s.Spans[:n-1]
			}
			s.Spans = append(s.Spans, span{r.first, r.last, r.last + s.period})
		}
		union = append(union, s.Spans...)
	}
	union = union.merged()
	for _, s := range all {
		s.reachEdges(union)
	}
	return union
}

// reachEdges extends spans that begin or end about when all data does. Series
// are measured in turn, so the last to be measured was there from the start too.
func (s *Series) reachEdges(union Spans) {
	slack := s.period + s.period/2
	for i := range s.Spans {
		own := &s.Spans[i]
		whole := union[union.firstAfter(own.start)]
		if own.start-whole.start <= slack {
			own.start = whole.start
		}
		if whole.last-own.last <= slack {
			own.end = whole.end
		}
	}
}

// Spans is stretches of time, in order.
type Spans []span

// span is [start, end), with its last measurement.
type span struct{ start, last, end int64 }

func (s Spans) merged() (out Spans) {
	slices.SortFunc(s, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	for _, next := range s {
		if n := len(out); n > 0 && next.start <= out[n-1].end {
			out[n-1].last, out[n-1].end = max(out[n-1].last, next.last), max(out[n-1].end, next.end)
		} else {
			out = append(out, next)
		}
	}
	return out
}

func (s Spans) firstAfter(at int64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].end > at })
}

// Within returns how much of [from, to) the spans cover.
func (s Spans) Within(from, to int64) (covered int64) {
	for _, own := range s[s.firstAfter(from):] {
		if own.start >= to {
			break
		}
		covered += min(own.end, to) - max(own.start, from)
	}
	return covered
}
