package sampler

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

const (
	// maxLifetimes bounds the targets with no samples whose starts and ends one interval holds.
	maxLifetimes = 8192
	// exitLasts is how long after leaving its cgroup a task may still be sampled in it.
	exitLasts = uint64(time.Second)
)

// lifetime is the part of an interval from a target's first task to its last, on the kernel's monotonic clock.
type lifetime struct {
	// from is zero if it had a task when the interval began, and to is zero while it has one.
	from, to uint64
}

// lifetimes has the targets that were sampled, began or ended in one interval. An idle one costs nothing.
type lifetimes map[*target.Target]lifetime

// populated notes a target's first task, in an interval that began at start.
func (ls lifetimes) populated(t *target.Target, at, start uint64) {
	l, known := ls[t]
	if !known || l.to != 0 && l.to <= start {
		l.from = at
	}
	l.to = 0
	ls[t] = l
}

// emptied notes that a target's last task has left.
func (ls lifetimes) emptied(t *target.Target, at uint64) {
	l := ls[t]
	l.to = at
	ls[t] = l
}

// sampled makes a target's lifetime hold a sample, whatever its cgroups have reported.
func (ls lifetimes) sampled(t *target.Target, at uint64) {
	l, known := ls[t]
	ended := l.to != 0 && at > l.to
	switch {
	case known && !ended:
		return
	case ended && at-l.to > exitLasts:
		l.to = 0 // the report of its next task was lost, or it has tasks in another hierarchy
	case ended:
		l.to = at
	}
	ls[t] = l
}

// next returns those of the interval that begins at a time. It keeps the targets that have only just ended, so that a last sample does not bring one back.
func (ls lifetimes) next(start uint64) lifetimes {
	next := lifetimes{}
	for t, l := range ls {
		if l.to != 0 && l.to+exitLasts >= start {
			next[t] = l
		}
	}
	return next
}
