//go:build linux && (amd64 || arm64)

package sampler

import (
	"math"
	"math/rand/v2"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// sleeperBytes is a sleeper besides its stack. It includes its two entries in an interval's table.
const sleeperBytes = 768

// sleeper is an off-CPU sample whose thread has yet to run again.
type sleeper struct {
	task   aggregate.Task
	cgroup *target.Cgroup
	stack  unwind.Kept
	end    unwind.End
	// weight is how many sleeps it stands for throughout.
	weight float64
	// ledger is its thread's, or nil. With one, the sleep claims a share of the ledger's
	// time, as if it stood for this many others until the time of its cutoff.
	ledger *ledger
	others float64
	cutoff uint64
	// The time from start to credited is in the tables.
	start, credited uint64
	// woke is when it became runnable, or zero if it is not known to have.
	woke uint64
	// counted is set once it is among an interval's samples.
	counted bool
	// missing is set once the kernel no longer has it. Its end is then in the ring, or was lost.
	missing bool
}

func (s *sleeper) bytes() int { return sleeperBytes + s.stack.Bytes() }

func (p *Pool) follow(s *bpf.Sample, task aggregate.Task, c *target.Cgroup, end unwind.End) {
	if earlier := p.sleepers[s.Sleeper]; earlier != nil {
		p.loseSleeper(s.Sleeper, earlier)
	}
	followed := &sleeper{
		task: task, cgroup: c, stack: p.walker.Keep(s), end: end,
		weight: float64(s.Weight) / bpf.SleepWeightUnit, start: s.Time, credited: s.Time,
	}
	followed.ledger = p.ledgerFor(s, task, c)
	// The sample that opens a ledger stands for sleeps that are in none.
	if followed.ledger != nil && s.Ledger != s.Time {
		followed.weight, followed.others = 1, followed.weight-1
		followed.cutoff = s.Time + s.Cutoff
	}
	p.sleepers[s.Sleeper], p.sleeperBytes = followed, p.sleeperBytes+followed.bytes()
	// The other half of the kernel's map is for the sleeps that have yet to be read.
	if len(p.sleepers) > bpf.MaxSleepers/2 || p.sleeperBytes > p.maxSleeperBytes() {
		p.thinSleepers()
	}
}

// thinSleepers lets some of the lightest stand for the rest, which keeps the estimate
// unbiased. Those that stand for many already are spared, or the longest sleeps would go first.
func (p *Pool) thinSleepers() {
	least := 1.0
	for kept := math.Inf(1); kept > 0.75*float64(len(p.sleepers)); {
		least, kept = 2*least, 0
		for _, s := range p.sleepers {
			kept += min(s.weight/least, 1)
		}
	}
	for id, s := range p.sleepers {
		if rand.Float64()*least < s.weight {
			s.weight = max(s.weight, least)
		} else {
			p.unfollow(id, s)
			p.current.SleepersThinned++
		}
	}
}

func (p *Pool) resume(sleep bpf.Sleep) {
	if s := p.sleepers[sleep.Sleeper]; s != nil && s.start == sleep.Start {
		if p.current.Table.Load() < 1 {
			s.woke = sleep.Woke
			p.credit(s, sleep.End)
		} else {
			p.timeline.skip(gap{from: max(sleep.End, p.reached), to: untilCollected, cause: tableFull})
			p.current.Lost.TableFull++
		}
		p.forgetSleeper(sleep.Sleeper, s)
	}
}

// creditOngoing puts the sleeps that have not ended into the interval, so that a thread that never wakes shows too.
func (p *Pool) creditOngoing() {
	anyMissing := false
	for id, s := range p.sleepers {
		sleep, ongoing := p.program.Ongoing(id)
		if ongoing && sleep.Start == s.start {
			s.woke = sleep.Woke
		} else {
			s.missing, anyMissing = true, true
		}
	}
	if anyMissing {
		p.drain() // they have just ended, and their time belongs in this interval
	}
	for id, s := range p.sleepers {
		if s.missing {
			p.loseSleeper(id, s)
			continue
		}
		p.credit(s, p.reached)
		// A cgroup can be removed once its sleeper has been moved out.
		if s.cgroup.Removed() || !p.member(s.task.Target).takes(int(s.task.Sampler)) {
			p.unfollow(id, s)
		}
	}
}

// credit adds what the interval has observed of a sleep, up to a time.
func (p *Pool) credit(s *sleeper, until uint64) {
	if until <= s.credited {
		return
	}
	woke := s.credited + bpf.Sleep{Woke: s.woke}.Between(s.credited, until).Blocked
	frames := p.walker.Restore(&s.stack)
	for span := p.timeline.spanAt(s.credited); span <= p.timeline.spanAt(until); span++ {
		p.creditState(s, frames, span, aggregate.Blocked, s.credited, woke)
		p.creditState(s, frames, span, aggregate.Runnable, woke, until)
	}
	p.lifetimes.sampled(s.task.Target, until)
	s.credited = until
}

func (p *Pool) creditState(s *sleeper, frames []uint32, span uint16, state aggregate.State, from, to uint64) {
	length := p.timeline.observed(span, from, to)
	if length == 0 {
		return
	}
	var samples uint32
	if !s.counted {
		samples, s.counted = 1, true
		p.current.count(s.end)
	}
	task := s.task
	task.Span, task.State = span, state
	stack := p.current.Table.Add(task, frames, samples, uint64(float64(length)*s.weight))
	if s.ledger == nil {
		return
	}
	*s.ledger.sampledIn(span) += length
	if estimate := float64(p.timeline.observed(span, from, min(to, s.cutoff))) * s.others * s.weight; estimate > 0 {
		p.unsampled.claim(task, claim{stack, float32(estimate)})
	}
}

// loseSleeper gives up on a sleep whose end found the ring full. It lasted at least until that gap began.
func (p *Pool) loseSleeper(id uint64, s *sleeper) {
	if g := p.timeline.gapAfter(s.credited); g != nil && p.current.Table.Load() < 1 {
		p.credit(s, g.from)
	}
	if !s.counted {
		p.current.Lost.RingFull++
	}
	p.forgetSleeper(id, s)
}

func (p *Pool) unfollow(id uint64, s *sleeper) {
	p.program.Unfollow(id, s.start)
	p.forgetSleeper(id, s)
}

func (p *Pool) forgetSleeper(id uint64, s *sleeper) {
	delete(p.sleepers, id)
	p.sleeperBytes -= s.bytes()
}
