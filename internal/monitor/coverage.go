//go:build linux && (amd64 || arm64)

package monitor

import (
	"path"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// A collection waits for the reader of samples if that is behind by more than a fiftieth of the interval, within these bounds.
const lagShare, leastLag, mostLag = 50, 10 * time.Millisecond, 200 * time.Millisecond

// Profiles is what the metrics need of the sampler. No call makes it read anything.
type Profiles interface {
	// AwaitReader waits until the samples that are now older than lag have been read, and reports
	// whether they have. It gives up when a reader that is well would have made its next pass.
	AwaitReader(lag time.Duration) bool
	// Profiled returns the CPU time that has gone into each target's profiles since the last call, and how far behind the reader is.
	Profiled() (spent map[*target.Target]time.Duration, lag time.Duration)
	// CPUPeriod is the CPU time that one of the target's samples stands for, or zero if it has no CPU profile.
	CPUPeriod(*target.Target) time.Duration
}

// profiledSpan is what was sampled between two collections.
type profiledSpan struct {
	own map[*target.Target]time.Duration
	// inclusive adds each target's time to every path above it, as the kernel does with a cgroup's.
	inclusive map[string]time.Duration
	// scale turns these times into those of the span between the collections, which the reader's own span only nearly
	// is. It is zero if the reader was too far behind for that.
	scale float64
}

// awaitReader seldom waits: the sampler reads to end its own intervals, which are as long as ours and began with them.
func (m *Targets) awaitReader() bool {
	lag := min(max(time.Since(m.last)/lagShare, leastLag), mostLag)
	return m.options.Profiles != nil && m.options.Profiles.AwaitReader(lag)
}

func (m *Targets) takeProfiled() profiledSpan {
	if m.options.Profiles == nil {
		return profiledSpan{}
	}
	own, lag := m.options.Profiles.Profiled()
	span := profiledSpan{own: own, inclusive: map[string]time.Duration{}}
	if interval := time.Since(m.last); max(lag, m.readerLag) <= interval/2 {
		span.scale = interval.Seconds() / (interval.Seconds() + (m.readerLag - lag).Seconds())
	}
	m.readerLag = lag
	for t, spent := range span.own {
		for at := t.Path(); at != "/"; at = path.Dir(at) {
			span.inclusive[at] += spent
		}
		span.inclusive["/"] += spent
	}
	return span
}

func (m *Targets) profileOf(s *state, span *profiledSpan) profile {
	sampled := profile{seconds: unknown, coverage: unknown}
	if span.scale == 0 {
		return sampled
	}
	period := m.options.Profiles.CPUPeriod(s.target)
	if period > 0 {
		sampled.seconds = span.scale * span.own[s.target].Seconds()
	}
	// With less than one sample's worth of CPU time, the ratio would be chance.
	if period > 0 && s.used >= period.Seconds() {
		sampled.coverage = span.scale * span.inclusive[s.target.Path()].Seconds() / s.used
	}
	return sampled
}
