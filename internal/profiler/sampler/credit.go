//go:build linux && (amd64 || arm64)

package sampler

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
)

// credit is a sleep's time in one state, within one span of an interval.
type credit struct {
	interval *Interval
	span     uint16
	state    aggregate.State
	// samples is one for the sleep's first.
	samples uint32
	value   uint64
	// estimate is its claim on its thread's unsampled time.
	estimate float32
}

// credit adds what an interval has observed of the sleep, up to a time.
func (s *sleeper) credit(interval *Interval, until uint64) {
	if until <= s.credited {
		return
	}
	woke := s.credited + bpf.Sleep{Woke: s.woke}.Between(s.credited, until).Blocked
	for span := interval.timeline.spanAt(s.credited); span <= interval.timeline.spanAt(until); span++ {
		s.owe(interval, span, aggregate.Blocked, s.credited, woke)
		s.owe(interval, span, aggregate.Runnable, woke, until)
	}
	interval.lifetimes.sampled(s.task.Target, until)
	s.credited = until
	if s.walked {
		s.pay()
	}
}

func (s *sleeper) owe(interval *Interval, span uint16, state aggregate.State, from, to uint64) {
	length := interval.timeline.observed(span, from, to)
	if length == 0 {
		return
	}
	c := credit{interval: interval, span: span, state: state, value: uint64(float64(length) * s.weight)}
	if !s.counted {
		c.samples, s.counted = 1, true
	}
	if s.ledger != nil {
		*s.ledger.sampledIn(span) += length
		c.estimate = float32(float64(interval.timeline.observed(span, from, min(to, s.cutoff))) * s.others * s.weight)
	}
	s.owed = append(s.owed, c)
}

// pay puts what is owed into the tables. Its intervals are still open, since a sample is walked before its own is finished.
func (s *sleeper) pay() {
	var in *Interval
	var frames []uint32
	for _, c := range s.owed {
		if c.interval != in {
			in = c.interval
			frames = s.sleepers.unwinder.Restore(&s.stack, in.batch.Table)
		}
		if c.samples > 0 {
			in.count(s.end)
		}
		task := s.task
		task.Span, task.State = c.span, c.state
		stack := in.Table.Add(task, frames, c.samples, c.value)
		if c.estimate > 0 {
			in.unsampled.claim(task, claim{stack, c.estimate})
		}
	}
	s.owed = nil
}
