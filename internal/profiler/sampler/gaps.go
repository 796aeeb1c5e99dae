//go:build linux && (amd64 || arm64)

package sampler

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
)

// skipOverflow makes a gap of the time in which the ring was full, once the records before it have been taken in.
func (p *Pool) skipOverflow(reached uint64) {
	if first, last, ok := p.program.TakeOverflow(reached); ok {
		p.timeline.skip(gap{from: first, to: last, cause: ringFull})
	}
}

// skipSuspension makes a gap of all since the last drain, if the machine was suspended at some point in it.
// A suspension takes CPUs offline, which ends their events.
func (p *Pool) skipSuspension() {
	if suspended := p.clock.resumed(); suspended > 0 {
		working := p.followCPUs()
		p.timeline.skip(gap{from: p.reached, to: perf.Now(), cause: notSampling, suspended: suspended})
		if !working {
			p.timeline.skip(gap{from: p.reached, to: untilCollected, cause: notSampling})
		}
	}
}

// followCPUs restores sampling on CPUs that have come online, and reports whether any CPU is sampled.
func (p *Pool) followCPUs() bool {
	if p.stopped || len(p.samplers) == 0 {
		return false
	}
	p.current.fail(p.events.FollowCPUs())
	return p.events.CPUs() > 0
}

// observing reports whether a sample has a place in the interval, and counts it if it is lost.
func (p *Pool) observing(s *bpf.Sample) bool {
	if p.current.Table.Load() >= 1 {
		p.timeline.skip(gap{from: s.Time, to: untilCollected, cause: tableFull})
		p.current.Lost.TableFull++
		return false
	}
	if s.Sleeper != 0 {
		return true // it may outlast a gap, and only what is observed of it is credited
	}
	g := p.timeline.gapAt(s.Time)
	if g == nil {
		return s.Time >= p.started
	}
	// Those that fitted in the ring are the small ones, and would give a false picture.
	if g.cause == ringFull {
		p.current.Lost.RingFull++
	} else {
		p.current.Lost.Interrupted++
	}
	return false
}

func (p *Pool) notePopulation(change bpf.Population) {
	t := p.options.Discovery.RootedAt(change.Cgroup)
	_, known := p.lifetimes[t]
	switch {
	case t == nil:
	case !known && len(p.lifetimes) >= maxLifetimes:
		p.current.CgroupEventsLost++
	case change.Populated:
		p.lifetimes.populated(t, change.Time, p.timeline.start)
	default:
		p.lifetimes.emptied(t, change.Time)
	}
}

// times says what the current interval's samples stand for, if it ends at a time.
func (p *Pool) times(end uint64) aggregate.Times {
	zero := p.clock.wallZero()
	times := aggregate.Times{Spans: p.timeline.spans(end, zero), Partial: map[aggregate.TargetSpan]aggregate.Span{}}
	for _, task := range p.current.Table.Tasks.Items {
		l := p.lifetimes[task.Target]
		if l == (lifetime{}) {
			continue
		}
		if l.to == 0 || l.to > end {
			l.to = end
		}
		ran := p.timeline.place(task.Span, l.from, l.to, zero)
		key := aggregate.TargetSpan{Target: task.Target, Sampler: task.Sampler, Span: task.Span}
		times.Partial[key] = ran.Widened(p.resolution(p.samplers[task.Sampler]), times.Spans[task.Span])
	}
	return times
}

// resolution is the time that one sample stands for. A job of 2 ms with a sample of 53 ms has not used 26 cores.
// It is zero off the CPU, where time is measured, and for an event that is sampled by its count.
func (p *Pool) resolution(s perf.Sampler) time.Duration {
	if s.Event.IsClock() {
		return time.Duration(s.UsualPeriod() * int64(p.clockStride()))
	}
	if s.Event == event.OffCPU || s.Frequency == 0 {
		return 0
	}
	return time.Second * time.Duration(p.restraint.stride) / time.Duration(s.Frequency)
}
