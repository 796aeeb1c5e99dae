package store

import (
	"math"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/store/presence"
)

var gaugeNames = []string{"goroutine", "goroutines", "goroutineleak", "threadcreate", "threads"}

// IsGauge reports whether profiles of this type show a moment, so that their sum over time means nothing.
func IsGauge(t SampleType) bool {
	return strings.HasPrefix(t.Name, "inuse_") || slices.Contains(gaugeNames, t.Name)
}

// isAveraged trusts a series' own word first: with ?seconds=, Go sends the change in a gauge.
func isAveraged(t SampleType, s series) bool {
	switch temporality, _ := valueOf(s.labels, otlpprofile.KeyTemporality); temporality {
	case otlpprofile.Cumulative:
		return true
	case otlpprofile.Delta:
		return false
	}
	return IsGauge(t)
}

// gauge is a series that is averaged, across all the files that have it.
type gauge struct {
	presence.Series
	// selected is set once it has a part in the result, and bySamples if only its samples match the filters.
	selected, bySamples bool
	// share is the part of the time with data in which it existed.
	share float64
}

// gauges is the averaged series of one query.
type gauges struct {
	byLabels map[digest]*gauge
	seed     uint64
	size     int
	// passedOver is set once a series was not followed, since nothing of it could match in that file.
	passedOver bool
	// isSecondScan is set if byLabels began with all the series that match anywhere.
	isSecondScan bool
}

const gaugeCost, gaugeRunCost = 200, 80

func (gs *gauges) of(t SampleType, s *seriesState) *gauge {
	if s.excluded && !gs.isSecondScan {
		gs.passedOver = true
		return nil
	}
	text := appendText(nil, t.Unit)
	for _, l := range s.labels {
		text = appendLabelText(text, l)
	}
	key := xxh3.Hash128Seed(text, gs.seed)
	if gs.byLabels[key] == nil && !s.excluded {
		gs.byLabels[key] = new(gauge)
		gs.size += gaugeCost
	}
	return gs.byLabels[key]
}

// forSecondScan reports true if a series that matches by its samples may have
// had profiles passed over. Its mean has to divide by those too.
func (gs *gauges) forSecondScan() (next gauges, needed bool) {
	if !gs.passedOver {
		return next, false
	}
	next = gauges{byLabels: map[digest]*gauge{}, seed: gs.seed, isSecondScan: true}
	for key, g := range gs.byLabels {
		if g.bySamples {
			next.byLabels[key] = new(gauge)
			next.size += gaugeCost
		}
	}
	return next, len(next.byLabels) > 0
}

func (gs *gauges) add(g *gauge, at int64) {
	if g.Add(at) {
		gs.size += gaugeRunCost
	}
}

// settle sets the shares, and returns the time that has any data.
func (gs *gauges) settle() presence.Spans {
	var all []*presence.Series
	for _, g := range gs.byLabels {
		if g.selected {
			all = append(all, &g.Series)
		}
	}
	union := presence.Settle(all)
	whole := float64(union.Within(0, math.MaxInt64))
	for _, g := range gs.byLabels {
		if g.selected {
			g.share = float64(g.Spans.Within(0, math.MaxInt64)) / whole
		}
	}
	return union
}

// mean returns what a sum over the gauge's profiles adds to a mean.
func (g *gauge) mean(sum int64) float64 { return float64(sum) / float64(g.Count) * g.share }
