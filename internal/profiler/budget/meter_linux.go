package budget

import (
	"runtime"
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

// CostOf returns the CPU time of a function that may block. The process's would include other components'.
func CostOf(fn func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := perf.ThreadTime()
	fn()
	return perf.ThreadTime() - before
}
