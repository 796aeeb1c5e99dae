package sampler

import (
	"math/rand/v2"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
)

const (
	// notSampledMark is the stack of off-CPU time that was measured, and that no sample can stand for.
	notSampledMark = "[not sampled]"
	// mostStretch is how far samples' estimates are raised to fit what was measured.
	// Past that, the time was more likely spent in a place that has no sample.
	mostStretch = 2
	// claimBytes includes the room that slices keep spare.
	claimBytes = 16
)

// unsampled divides the measured time of one interval's unsampled sleeps among the sampled stacks. The
// threads of one process that share a name are taken together, as they are in a profile.
type unsampled struct {
	maxClaims, claims int
	groups            map[aggregate.Task]*threadGroup
}

// threadGroup is those threads' time in one state and one span.
type threadGroup struct {
	// usual is the time that samples can stand for, and overrun the rest.
	usual, overrun float64
	claims         []claim
}

// claim is a sample's estimate of the unsampled time at its stack, which is an index into the table's.
type claim struct {
	stack    uint32
	estimate float32
}

func (u *unsampled) groupOf(task aggregate.Task) *threadGroup {
	task.Labels = nil
	g := u.groups[task]
	if g == nil {
		if u.groups == nil {
			u.groups = map[aggregate.Task]*threadGroup{}
		}
		g = &threadGroup{}
		u.groups[task] = g
	}
	return g
}

// measured adds one thread's time.
func (u *unsampled) measured(task aggregate.Task, usual, overrun float64) {
	if usual+overrun > 0 {
		g := u.groupOf(task)
		g.usual += usual
		g.overrun += overrun
	}
}

func (u *unsampled) claim(task aggregate.Task, added claim) {
	g := u.groupOf(task)
	if len(g.claims) == 0 || u.claims < u.maxClaims {
		g.claims = append(g.claims, added)
		u.claims++
		return
	}
	// One of two claims stands for both, with a chance that keeps each stack's expected share.
	merged := &g.claims[rand.IntN(len(g.claims))]
	merged.estimate += added.estimate
	if rand.Float32()*merged.estimate < added.estimate {
		merged.stack = added.stack
	}
}

// divide adds all that was measured to the table, and begins anew.
func (u *unsampled) divide(table *aggregate.Table) {
	for task, g := range u.groups {
		var estimate float64
		for _, c := range g.claims {
			estimate += float64(c.estimate)
		}
		claimed := min(g.usual, mostStretch*estimate)
		for _, c := range g.claims {
			table.Stacks[c.stack].Value += uint64(claimed * float64(c.estimate) / estimate)
		}
		if rest := uint64(g.usual - claimed + g.overrun); rest > 0 {
			table.Add(task, []uint32{table.Mark(notSampledMark)}, 0, rest)
		}
	}
	u.groups, u.claims = nil, 0
}
