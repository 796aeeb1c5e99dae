package budget

import (
	"math"
	"time"
)

const (
	// MaxStride is the most by which sampling is slowed.
	MaxStride = 4096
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
}

// Sampled records the CPU time spent in taking and walking samples over a span.
func (g *Governor) Sampled(cost, span time.Duration) {
	g.sampling = g.blend(g.sampling, cost, span, samplingMemory)
}

// Reported records the CPU time spent in naming and exporting the samples of a span.
func (g *Governor) Reported(cost, span time.Duration) {
	g.reporting = g.blend(g.reporting, cost, span, reportingMemory)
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
	return int(min(max(math.Ceil((g.sampling+g.reporting)/g.Cores), 1), float64(g.Most)))
}
