package budget

import (
	"math"
	"time"
)

const (
	// MaxStride is the most by which sampling is slowed.
	MaxStride = 4096
	// maxFixed is the most of the budget that fixed costs can take from sampling.
	maxFixed = 0.75
	// How long costs are remembered. Reports come rarely, and a file's first one costs far more than its next.
	samplingMemory  = 3 * time.Second
	reportingMemory = 10 * time.Second
)

// Governor keeps sampling within cpu_budget_percent. It estimates what the full
// rates would cost, and divides them by a stride. It is not safe for concurrent use.
type Governor struct {
	// Cores is the budget. Zero is no limit.
	Cores float64
	// Most is the highest stride that is of any use.
	Most int

	// In cores, at the full rates.
	sampling, reporting float64
	// fixed is the cores that go to what no stride saves.
	fixed float64
}

// Sampled records the CPU time spent in taking and walking samples over a span.
func (g *Governor) Sampled(cost, span time.Duration) {
	g.sampling = g.blend(g.sampling, cost, span, samplingMemory)
}

// Reported records the CPU time spent in naming and exporting the samples of a span.
func (g *Governor) Reported(cost, span time.Duration) {
	g.reporting = g.blend(g.reporting, cost, span, reportingMemory)
}

// Fixed records the CPU time of a span that no lower rate would have saved. Sampling gets what it leaves of the budget.
func (g *Governor) Fixed(cost, span time.Duration) {
	if span > 0 {
		g.fixed = min(cost.Seconds()/span.Seconds(), maxFixed*g.Cores)
	}
}

func (g *Governor) blend(estimate float64, cost, span, memory time.Duration) float64 {
	if span <= 0 {
		return estimate
	}
	latest := float64(g.Stride()) * cost.Seconds() / span.Seconds()
	return estimate + (latest-estimate)*min(span.Seconds()/memory.Seconds(), 1)
}

// Stride is what the rates should be divided by.
func (g *Governor) Stride() int {
	if g.Cores == 0 {
		return 1
	}
	return int(min(max(math.Ceil((g.sampling+g.reporting)/(g.Cores-g.fixed)), 1), float64(g.Most)))
}
