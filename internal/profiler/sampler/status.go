//go:build linux && (amd64 || arm64)

package sampler

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// Stacks counts samples, and those of them whose stacks reach their entry point.
type Stacks struct{ Samples, Complete uint64 }

// Status is how one target is doing.
type Status struct {
	Target *target.Target
	// Stacks covers all its profiles.
	Stacks
	Labels   map[string]string
	Samplers []perf.Sampler
	Runtimes []language.Note
	// LastProfile is the end of its last delivered profile, or zero.
	LastProfile time.Time
	// LastError is what went wrong with its latest profile, if anything.
	LastError error
}

// Reported records the fate of a target's profile. It can be delivered and
// still have an error, such as a file whose names could not be read.
func (r *roster) Reported(t *target.Target, end time.Time, stacks Stacks, delivered bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.members[t]
	if m == nil {
		return
	}
	m.stacks = Stacks{m.stacks.Samples + stacks.Samples, m.stacks.Complete + stacks.Complete}
	m.lastErr = err
	if delivered {
		m.lastProfile = end
	}
}

func (r *roster) samplersOf(m *member) (samplers []perf.Sampler) {
	for i, s := range r.samplers {
		if m.takes(i) {
			samplers = append(samplers, s)
		}
	}
	return samplers
}

// CPUPeriod is the CPU time that one of the target's samples stands for, or zero if it has no CPU profile.
func (r *roster) CPUPeriod(t *target.Target) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.samplersOf(r.member(t)) {
		if s.Event == event.CPUClock {
			return time.Duration(s.UsualPeriod() * r.clockStride.Load())
		}
	}
	return 0
}

// Status lists the targets by cgroup path.
func (r *roster) Status() []Status {
	r.mu.Lock()
	statuses := make([]Status, 0, len(r.members))
	for t, m := range r.members {
		statuses = append(statuses, Status{Target: t, Stacks: m.stacks, Samplers: r.samplersOf(m), Runtimes: m.recentNotes(), LastProfile: m.lastProfile, LastError: m.lastErr})
	}
	r.mu.Unlock()
	for i := range statuses {
		statuses[i].Labels = statuses[i].Target.Labels()
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Labels[target.CgroupPath], b.Labels[target.CgroupPath]) })
	return statuses
}
