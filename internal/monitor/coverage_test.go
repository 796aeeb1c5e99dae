//go:build linux && (amd64 || arm64)

package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
	workloads "github.com/otelcol-perf/otelcol-perf/internal/workload/target/identity"
)

// laggingReader has read so much of one target's CPU time, and is so far behind.
type laggingReader struct {
	target     *target.Target
	spent, lag time.Duration
}

func (laggingReader) AwaitReader(time.Duration) bool         { return true }
func (laggingReader) CPUPeriod(*target.Target) time.Duration { return time.Second / 19 }

func (r laggingReader) Profiled() (map[*target.Target]time.Duration, time.Duration) {
	return map[*target.Target]time.Duration{r.target: r.spent}, r.lag
}

func TestCoverageAllowsForAReaderThatLagsAndIsAbsentIfItStalls(t *testing.T) {
	// The target uses one core throughout, and every sample is read in the end.
	const interval = 100 * time.Minute
	m, s := &Targets{}, &state{target: target.New(workloads.FromPath("/a.service"), &target.Host{}), used: interval.Seconds()}
	var before time.Duration
	for _, step := range []struct {
		lag  time.Duration
		want float64
	}{{0, 1}, {10 * time.Minute, 1}, {time.Minute, 1}, {90 * time.Minute, unknown}, {0, unknown}, {0, 1}} {
		m.last = time.Now().Add(-interval)
		m.options.Profiles = laggingReader{s.target, interval + before - step.lag, step.lag}
		span := m.takeProfiled()
		assert.InDelta(t, step.want, m.profileOf(s, &span).coverage, 0.001, "from a lag of %v to %v", before, step.lag)
		before = step.lag
	}
}
