//go:build linux && (amd64 || arm64)

package sampler

import (
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

// clockNoise is more than two clocks seem to move apart when the agent is preempted between reading them.
const clockNoise = 100 * time.Millisecond

// clock relates the kernel's monotonic clock, which samples are timed by, to the wall clock.
type clock struct {
	zero time.Time
	// suspended is how long the machine had been suspended when it was last looked at.
	suspended time.Duration
}

// wallZero returns the wall time of the monotonic clock's zero. That changes only when the wall clock
// is set or the machine is suspended, so that one profile begins exactly where the last one ended.
func (c *clock) wallZero() time.Time {
	// Being preempted makes a reading earlier.
	zero := slices.MaxFunc([]time.Time{perf.WallTime(0), perf.WallTime(0), perf.WallTime(0)}, time.Time.Compare).Round(0)
	if zero.Sub(c.zero).Abs() > time.Millisecond {
		c.zero = zero
	}
	return c.zero
}

// resumed returns how long the machine has been suspended since the last call.
func (c *clock) resumed() time.Duration {
	more := perf.Suspended() - c.suspended
	if more < clockNoise {
		return 0
	}
	c.suspended += more
	return more
}
