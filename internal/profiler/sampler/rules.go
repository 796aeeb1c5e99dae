package sampler

import (
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// Rule gives a sampler to the targets that it matches.
type Rule struct {
	Sampler perf.Sampler
	// Match has a test for each attribute that a target must have.
	Match map[string]func(string) bool
}

// Rules are in order: for each event, a target takes the first that matches it.
type Rules []Rule

// Samplers lists each sampler once. Rules with the same event and rate share one.
func (rs Rules) Samplers() []perf.Sampler {
	var samplers []perf.Sampler
	for _, r := range rs {
		if !slices.Contains(samplers, r.Sampler) {
			samplers = append(samplers, r.Sampler)
		}
	}
	return samplers
}

// choose returns a bit for each of Samplers that takes the target.
func (rs Rules) choose(t *target.Target) (chosen uint16) {
	if t.Excluded() {
		return 0
	}
	var labels map[string]string
	var taken []event.Event
	samplers := rs.Samplers()
	for _, r := range rs {
		if len(r.Match) > 0 && labels == nil {
			labels = t.Labels()
		}
		if !slices.Contains(taken, r.Sampler.Event) && r.matches(labels) {
			taken = append(taken, r.Sampler.Event)
			chosen |= 1 << slices.Index(samplers, r.Sampler)
		}
	}
	return chosen
}

func (r Rule) matches(labels map[string]string) bool {
	for key, match := range r.Match {
		if value, has := labels[key]; !has || !match(value) {
			return false
		}
	}
	return true
}
