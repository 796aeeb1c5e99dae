//go:build linux && (amd64 || arm64)

package monitor

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/cgstat"
)

// parent is a cgroup above a target whose limit is reported.
type parent struct {
	*cgstat.Parent
	// since is the target's first point of it. The parent's totals are older.
	since time.Time
}

func (s *state) setParents(readings []*cgstat.Parent, now time.Time) {
	old := s.parents
	s.parents = make([]parent, len(readings))
	for i, reading := range readings {
		s.parents[i] = parent{reading, now}
		if j := slices.IndexFunc(old, func(p parent) bool { return p.Path == reading.Path && p.Limit == reading.Limit }); j >= 0 {
			s.parents[i].since = old[j].since
		}
	}
}

// limit is one of those that a target is under: its own, or a parent's.
type limit struct {
	cgroup string
	value  float64
	// For memory, room is what is left. For CPU, periods and throttled are the kernel's totals.
	room, periods, throttled float64
}

// limitsOf lists a target's limits of one kind, from the inside out.
func (s *state) limitsOf(field cgstat.Field) (limits []limit) {
	add := func(cgroup string, stats *cgstat.Stats) {
		if value, limited := stats.Get(field); limited {
			used, _ := stats.Get(cgstat.MemoryWorkingSet)
			periods, _ := stats.Get(cgstat.CPUPeriods)
			throttled, _ := stats.Get(cgstat.ThrottledPeriods)
			limits = append(limits, limit{cgroup, value, value - used, periods, throttled})
		}
	}
	add(s.source.OwnCgroup(field), &s.stats)
	for _, p := range s.parents {
		if p.Limit == field {
			add(p.Path, &p.Stats)
		}
	}
	return limits
}

// bindingMemoryLimit is the one that has the least room left.
func bindingMemoryLimit(limits []limit) limit {
	if len(limits) == 0 {
		return limit{}
	}
	return slices.MinFunc(limits, func(a, b limit) int { return cmp.Compare(a.room, b.room) })
}

// bindingCPULimit is the one that has run out in the largest share of its periods since an earlier reading,
// or else the tightest. The share is unknown if that limit is new, or has had no periods.
func bindingCPULimit(limits, earlier []limit) (binding limit, throttled float64) {
	throttled = unknown
	tightest := math.Inf(1)
	for _, l := range limits {
		share := float64(unknown)
		i := slices.IndexFunc(earlier, func(e limit) bool { return e.cgroup == l.cgroup })
		if i >= 0 && l.periods > earlier[i].periods && l.throttled >= earlier[i].throttled {
			share = (l.throttled - earlier[i].throttled) / (l.periods - earlier[i].periods)
		}
		if order := cmp.Or(cmp.Compare(max(share, 0), max(throttled, 0)), cmp.Compare(tightest, l.value)); order > 0 {
			binding, throttled, tightest = l, share, l.value
		}
	}
	return binding, throttled
}
