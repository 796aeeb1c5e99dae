//go:build linux && (amd64 || arm64)

package counter

import (
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
)

// Span is what was counted between two collections.
type Span struct {
	// Open is how long a window was open.
	Open time.Duration
	// NewWindow is set if none of that belongs with earlier spans' window.
	NewWindow bool
	// Has says which events were counted, in the order of the groups. It is nil if no window was open.
	Has []bool
	// Credits has the targets that ran.
	Credits map[*target.Target][]bpf.Credit
	// Dropped is how often a cgroup's counts found no room.
	Dropped uint64
}

// ledger turns a window's running totals by cgroup into spans by target.
type ledger struct {
	discovery *target.Discovery
	span      Span

	// The window as it was last read.
	open     time.Duration
	refusals uint64
	// entered is nil for a cgroup that was not known at that reading.
	entered map[uint64][]bpf.Credit
}

func (l *ledger) beginWindow() {
	l.open, l.refusals, l.entered = 0, 0, map[uint64][]bpf.Credit{}
}

func (l *ledger) enter(r reading, forget func(key uint64)) {
	l.span.NewWindow = l.span.NewWindow || l.open == 0
	l.span.Open, l.span.Has, l.span.Dropped = l.span.Open+r.open-l.open, r.has, l.span.Dropped+r.refusals-l.refusals
	l.open, l.refusals = r.open, r.refusals
	for _, account := range r.accounts {
		before, seen := l.entered[account.Key]
		c, known := l.discovery.Resolve(account.Cgroups)
		switch {
		case known:
			if l.entered[account.Key] = account.Credits; c.Target != nil && !slices.Equal(before, account.Credits) {
				l.credit(c.Target, before, account.Credits)
			}
		case seen: // it is long gone, or lies outside the mounted tree
			forget(account.Key)
			delete(l.entered, account.Key)
		default:
			l.entered[account.Key] = nil
		}
	}
}

func (l *ledger) credit(t *target.Target, before, now []bpf.Credit) {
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
		total.Missed += credit.Missed - old.Missed
	}
}

func (l *ledger) take() Span {
	span := l.span
	l.span = Span{}
	return span
}
