//go:build linux && (amd64 || arm64)

package sampler

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

// skipOverflow makes a gap of the time in which the ring was full, once the records before it have been taken in.
func (r *reader) skipOverflow(reached uint64) {
	if first, last, ok := r.program.TakeOverflow(reached); ok {
		r.current.timeline.skip(gap{from: first, to: last, cause: ringFull})
	}
}

// skipSuspension makes a gap of all since the last drain, if the machine was suspended at some point in it.
// A suspension takes CPUs offline, which ends their events.
func (r *reader) skipSuspension() {
	if suspended := r.clock.resumed(); suspended > 0 {
		working := r.followCPUs()
		r.current.timeline.skip(gap{from: r.reached, to: perf.Now(), cause: notSampling, suspended: suspended})
		if !working {
			r.current.timeline.skip(gap{from: r.reached, to: untilCollected, cause: notSampling})
		}
	}
}

// followCPUs restores sampling on CPUs that have come online, and reports whether any CPU is sampled.
func (r *reader) followCPUs() bool {
	if r.stopped {
		return false
	}
	r.current.fail(r.events.FollowCPUs())
	return r.events.CPUs() > 0
}

// observing reports whether a sample has a place in the interval, and counts it if it is lost.
func (r *reader) observing(s *bpf.Sample) bool {
	if r.unwinder.Full(r.current.batch) {
		r.current.timeline.skip(gap{from: s.Time, to: untilCollected, cause: tableFull})
		r.current.Lost.TableFull++
		return false
	}
	if s.Sleeper != 0 {
		return true // it may outlast a gap, and only what is observed of it is credited
	}
	g := r.current.timeline.gapAt(s.Time)
	if g == nil {
		return s.Time >= r.started
	}
	// Those that fitted in the ring are the small ones, and would give a false picture.
	if g.cause == ringFull {
		r.current.Lost.RingFull++
	} else {
		r.current.Lost.Interrupted++
	}
	return false
}
