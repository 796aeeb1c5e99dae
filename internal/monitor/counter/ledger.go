//go:build linux && (amd64 || arm64)

package counter

import (
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// Span is what was counted between two collections.
type Span struct {
	// Open is how long a window was open.
	Open time.Duration
	// NewWindow is set if none of that belongs with earlier spans' window.
	NewWindow bool
	// Has says which events were counted, in the order of the groups. It is nil if no window was open.
	Has []bool
	// Starved marks those of them that got no counter on any CPU. It is empty if none needs one.
	Starved []bool
	// End is when a window was last open.
	End time.Time
	// Credits has the targets that ran.
	Credits map[*target.Target][]bpf.Credit
	// Dropped is how often a cgroup's counts found no room.
	Dropped uint64
}

// Credit returns what an event counted for a target, and false if that is not known to be all of it.
func (s *Span) Credit(t *target.Target, event int) (bpf.Credit, bool) {
	var credit bpf.Credit
	if s.Credits[t] != nil {
		credit = s.Credits[t][event]
	}
	// With no time of its own, the target was idle, unless the event or its account was not there.
	accounted := s.Credits[t] != nil || s.Dropped == 0
	starved := event < len(s.Starved) && s.Starved[event]
	return credit, s.Has[event] && (credit.Enabled > 0 || accounted && !starved)
}

// ledger turns a window's running totals by cgroup into spans by target.
type ledger struct {
	discovery *target.Discovery
	span      Span

	// The window as it was last read.
	open     time.Duration
	refusals uint64
	times    []perf.Times
	// entered is nil for a cgroup that was not known at that reading.
	entered map[uint64][]bpf.Credit
}

func (l *ledger) beginWindow() {
	l.open, l.refusals, l.times, l.entered = 0, 0, nil, map[uint64][]bpf.Credit{}
}

func (l *ledger) enter(r totals, forget func(key uint64)) {
	l.span.NewWindow = l.span.NewWindow || l.open == 0
	l.span.Open, l.span.Has, l.span.Dropped = l.span.Open+r.open-l.open, r.has, l.span.Dropped+r.refusals-l.refusals
	missed := missedShares(l.times, r.times)
	starved := make([]bool, len(missed))
	for i, share := range missed {
		starved[i] = share == 1 && r.has[i] && (l.span.Starved == nil || l.span.Starved[i])
	}
	if l.span.Starved, l.span.End = starved, time.Now(); !r.untimed {
		missed = nil
	}
	l.open, l.refusals, l.times = r.open, r.refusals, r.times
	for _, account := range r.accounts {
		before, seen := l.entered[account.Key]
		c, known := l.discovery.Resolve(account.Cgroups)
		switch {
		case known:
			if l.entered[account.Key] = account.Credits; c.Target != nil && !slices.Equal(before, account.Credits) {
				l.credit(c.Target, before, account.Credits, missed)
			}
		case seen: // it is long gone, or lies outside the mounted tree
			forget(account.Key)
			delete(l.entered, account.Key)
		default:
			l.entered[account.Key] = nil
		}
	}
}

// missedShares is the part of the time between two readings in which each event had no counter.
func missedShares(before, now []perf.Times) []float64 {
	shares := make([]float64, len(now))
	for i, t := range now {
		if before != nil {
			t = perf.Times{Enabled: t.Enabled - before[i].Enabled, Running: t.Running - before[i].Running}
		}
		// A pinned event that found no counter cannot be read at all.
		shares[i] = 1 - float64(min(t.Running, t.Enabled))/float64(max(t.Enabled, 1))
	}
	return shares
}

func (l *ledger) credit(t *target.Target, before, now []bpf.Credit, missed []float64) {
	if l.span.Credits == nil {
		l.span.Credits = map[*target.Target][]bpf.Credit{}
	}
	if l.span.Credits[t] == nil {
		if len(l.span.Credits) >= bpf.MaxAccounts {
			l.span.Dropped++
			return
		}
		l.span.Credits[t] = make([]bpf.Credit, len(now))
	}
	for i, credit := range now {
		var old bpf.Credit
		if before != nil {
			old = before[i]
		}
		total := &l.span.Credits[t][i]
		total.Count += credit.Count - old.Count
		total.Enabled += credit.Enabled - old.Enabled
		if total.Missed += credit.Missed - old.Missed; len(missed) > 0 {
			total.Missed += uint64(missed[i] * float64(credit.Enabled-old.Enabled))
		}
	}
}

func (l *ledger) take() Span {
	span := l.span
	l.span = Span{}
	return span
}
