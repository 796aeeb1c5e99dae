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
func (ss *sleepers) ledgerFor(s *bpf.Sample, task aggregate.Task, c *target.Cgroup) *ledger {
	if s.Ledger == s.Time {
		ss.ledgers[s.Sleeper] = &ledger{cgroup: c, settled: bpf.Ledger{Opened: s.Time, Time: s.Time}}
	}
	l := ss.ledgers[s.Sleeper]
	if l == nil || l.settled.Opened != s.Ledger {
		return nil
	}
	if l.task.Target == nil {
		l.task = task // until the sample has been walked
	}
	return l
}

// decline frees what the kernel holds for an off-CPU sample that is not taken in.
func (ss *sleepers) decline(s *bpf.Sample) {
	ss.program.Unfollow(s.Sleeper, s.Time)
	if s.Ledger == s.Time {
		ss.program.CloseLedger(s.Sleeper, s.Ledger)
	}
}

// ledgerClosed takes in the last totals of a thread that has ended, or has moved to another cgroup.
func (ss *sleepers) ledgerClosed(interval *Interval, totals bpf.Ledger) {
	if l := ss.ledgers[totals.Sleeper]; l != nil && l.settled.Opened == totals.Opened {
		l.settle(interval, totals)
		delete(ss.ledgers, totals.Sleeper)
	}
}

// settleLedgers puts every thread's unsampled time into the interval.
func (ss *sleepers) settleLedgers(interval *Interval, until uint64) {
	crowded := len(ss.ledgers) > ss.limits.ledgers/2
	for id, l := range ss.ledgers {
		totals, open := ss.program.Ledger(id, until)
		if !open || totals.Opened != l.settled.Opened {
			delete(ss.ledgers, id) // its closing found the ring full, or has come since the drain
			continue
		}
		unused := totals.Usual == l.settled.Usual && totals.Overrun == l.settled.Overrun
		l.settle(interval, totals)
		if crowded && unused || l.cgroup.Removed() || !ss.roster.takes(l.task) {
			ss.program.CloseLedger(id, totals.Opened)
			delete(ss.ledgers, id)
		}
	}
}

// settle takes in the time that a ledger has gained.
func (l *ledger) settle(interval *Interval, totals bpf.Ledger) {
	from, to := l.settled.Time, max(totals.Time, l.settled.Time)
	usual, overrun := gain(&l.settled.Usual, totals.Usual), gain(&l.settled.Overrun, totals.Overrun)
	total := usual.Blocked + usual.Runnable + overrun.Blocked + overrun.Runnable
	task := l.task
	for task.Span = interval.timeline.spanAt(from); total > 0 && task.Span <= interval.timeline.spanAt(to); task.Span++ {
		observed, sampled := interval.timeline.observed(task.Span, from, to), l.sampledIn(task.Span)
		if observed <= *sampled {
			continue
		}
		// The kernel also times sleeps in gaps, and its totals are read a moment after the interval has ended.
		part := min(float64(observed)/float64(to-from), float64(observed-*sampled)/float64(total))
		task.State = aggregate.Blocked
		interval.unsampled.measured(task, part*float64(usual.Blocked), part*float64(overrun.Blocked))
		task.State = aggregate.Runnable
		interval.unsampled.measured(task, part*float64(usual.Runnable), part*float64(overrun.Runnable))
	}
	l.settled.Time, l.sampled = to, l.sampled[:0]
}

// gain raises totals to their new values, and returns the difference.
func gain(totals *bpf.OffCPUTime, now bpf.OffCPUTime) bpf.OffCPUTime {
	before := *totals
	*totals = bpf.OffCPUTime{Blocked: max(before.Blocked, now.Blocked), Runnable: max(before.Runnable, now.Runnable)}
	return bpf.OffCPUTime{Blocked: totals.Blocked - before.Blocked, Runnable: totals.Runnable - before.Runnable}
}
