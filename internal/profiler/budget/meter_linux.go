package budget

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

// Measure adds the CPU time of a function that does not block.
func (m *Meter) Measure(fn func()) {
	start, before := time.Now(), perf.ThreadTime()
	fn()
	// Tying the goroutine to its thread would cost more than most such functions. If it has moved, the reading is bounded.
	m.Add(min(max(perf.ThreadTime()-before, 0), time.Since(start)))
}
