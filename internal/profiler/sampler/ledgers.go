//go:build linux && (amd64 || arm64)

package sampler

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// ledgerBytes is a ledger with its place in the map.
const ledgerBytes = 256

// ledger mirrors the kernel's ledger of one thread's unsampled sleeps.
type ledger struct {
	// task is that of the thread's latest sample.
	task   aggregate.Task
	cgroup *target.Cgroup
	// settled is the part of the kernel's totals that has been taken in.
	settled bpf.Ledger
	// sampled is the time of the sampled sleeps that have been credited since, by span.
	sampled []uint64
}

func (l *ledger) sampledIn(span uint16) *uint64 {
	for len(l.sampled) <= int(span) {
		l.sampled = append(l.sampled, 0)
	}
	return &l.sampled[span]
}

// ledgerFor returns the ledger of a sample's thread, or nil if it has none.
func (p *Pool) ledgerFor(s *bpf.Sample, task aggregate.Task, c *target.Cgroup) *ledger {
	if s.Ledger == s.Time {
		p.ledgers[s.Sleeper] = &ledger{cgroup: c, settled: bpf.Ledger{Opened: s.Time, Time: s.Time}}
	}
	l := p.ledgers[s.Sleeper]
	if l == nil || l.settled.Opened != s.Ledger {
		return nil
	}
	l.task = task
	return l
}

// decline frees what the kernel holds for an off-CPU sample that is not taken in.
func (p *Pool) decline(s *bpf.Sample) {
	p.program.Unfollow(s.Sleeper, s.Time)
	if s.Ledger == s.Time {
		p.program.CloseLedger(s.Sleeper, s.Ledger)
	}
}

// ledgerClosed takes in the last totals of a thread that has ended, or has moved to another cgroup.
func (p *Pool) ledgerClosed(totals bpf.Ledger) {
	if l := p.ledgers[totals.Sleeper]; l != nil && l.settled.Opened == totals.Opened {
		p.settle(l, totals)
		delete(p.ledgers, totals.Sleeper)
	}
}

// settleLedgers puts every thread's unsampled time into the interval.
func (p *Pool) settleLedgers() {
	crowded := len(p.ledgers) > p.maxLedgers()/2
	for id, l := range p.ledgers {
		totals, open := p.program.Ledger(id, p.reached)
		if !open || totals.Opened != l.settled.Opened {
			delete(p.ledgers, id) // its closing found the ring full, or has come since the drain
			continue
		}
		unused := totals.Usual == l.settled.Usual && totals.Overrun == l.settled.Overrun
		p.settle(l, totals)
		if crowded && unused || l.cgroup.Removed() || !p.member(l.task.Target).takes(int(l.task.Sampler)) {
			p.program.CloseLedger(id, totals.Opened)
			delete(p.ledgers, id)
		}
	}
	p.unsampled.divide(p.current.Table)
}

// settle takes in the time that a ledger has gained.
func (p *Pool) settle(l *ledger, totals bpf.Ledger) {
	from, to := l.settled.Time, max(totals.Time, l.settled.Time)
	usual, overrun := gain(&l.settled.Usual, totals.Usual), gain(&l.settled.Overrun, totals.Overrun)
	total := usual.Blocked + usual.Runnable + overrun.Blocked + overrun.Runnable
	task := l.task
	for task.Span = p.timeline.spanAt(from); total > 0 && task.Span <= p.timeline.spanAt(to); task.Span++ {
		observed, sampled := p.timeline.observed(task.Span, from, to), l.sampledIn(task.Span)
		if observed <= *sampled {
			continue
		}
		// The kernel also times sleeps in gaps, and its totals are read a moment after the interval has ended.
		part := min(float64(observed)/float64(to-from), float64(observed-*sampled)/float64(total))
		task.State = aggregate.Blocked
		p.unsampled.measured(task, part*float64(usual.Blocked), part*float64(overrun.Blocked))
		task.State = aggregate.Runnable
		p.unsampled.measured(task, part*float64(usual.Runnable), part*float64(overrun.Runnable))
	}
	l.settled.Time, l.sampled = to, l.sampled[:0]
}

// gain raises totals to their new values, and returns the difference.
func gain(totals *bpf.OffCPUTime, now bpf.OffCPUTime) bpf.OffCPUTime {
	before := *totals
	*totals = bpf.OffCPUTime{Blocked: max(before.Blocked, now.Blocked), Runnable: max(before.Runnable, now.Runnable)}
	return bpf.OffCPUTime{Blocked: totals.Blocked - before.Blocked, Runnable: totals.Runnable - before.Runnable}
}

// The memory for off-CPU sampling goes in eighths: one to ledgers, one to claims, and the rest to sleepers.
func (p *Pool) maxLedgers() int      { return min(p.options.Memory.Sleepers/8/ledgerBytes, bpf.MaxLedgers) }
func (p *Pool) maxClaims() int       { return p.options.Memory.Sleepers / 8 / claimBytes }
func (p *Pool) maxSleeperBytes() int { return p.options.Memory.Sleepers / 8 * 6 }
