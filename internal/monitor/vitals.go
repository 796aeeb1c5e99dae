//go:build linux && (amd64 || arm64)

package monitor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/cgstat"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/counter"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// vitalFields are the totals whose growth the status page shows.
var vitalFields = [...]cgstat.Field{cgstat.CPUTotal, cgstat.CPUSome, cgstat.MemorySome, cgstat.IOSome}

// unknown stands for a figure that is not known. None can be negative.
const unknown = -1

// shortestSpan is the least that a rate is taken over: the kernel adds to a running task's time once in each tick.
const shortestSpan = 100 * time.Millisecond

// vitals is what a target did between its last two collections.
type vitals struct {
	at                time.Time
	cpus              int
	seconds, coverage float64
	totals, grown     [len(vitalFields)]float64

	// enclosing is set if the kernel's totals include other workloads.
	enclosing bool
	// profiled is the CPU seconds in the target's own profiles, and profiledSince those of the span that has begun.
	profiled, profiledSince float64

	cpuLimits             []limit
	cpuLimit, memoryLimit limit
	throttled             float64

	cycles, instructions counter.Total
	perCycle             float64
}

// profile is what was sampled of a target since the last collection. Either figure may be unknown.
type profile struct {
	// seconds leaves out the targets inside it, and coverage does not.
	seconds, coverage float64
}

// advance leaves a reading that follows the last too closely to be part of the next span.
func (v *vitals) advance(s *state, sampled profile, cpus int, now time.Time) {
	v.coverage = sampled.coverage
	v.profiledSince += max(sampled.seconds, 0)
	if now.Sub(v.at) < shortestSpan {
		return
	}
	v.enclosing, v.profiled, v.profiledSince = s.enclosing, v.profiledSince, 0
	if sampled.seconds == unknown || v.at.IsZero() {
		v.profiled = unknown
	}
	cpuLimits := s.limitsOf(cgstat.CPULimit)
	v.cpuLimit, v.throttled = bindingCPULimit(cpuLimits, v.cpuLimits)
	v.cpuLimits, v.memoryLimit = cpuLimits, bindingMemoryLimit(s.limitsOf(cgstat.MemoryLimit))
	for i, field := range vitalFields {
		total, known := s.stats.Get(field)
		if v.grown[i] = total - v.totals[i]; !known || v.at.IsZero() || v.totals[i] == unknown {
			v.grown[i] = unknown
		}
		if v.totals[i] = total; !known {
			v.totals[i] = unknown
		}
	}
	v.at, v.cpus, v.seconds = now, cpus, now.Sub(v.at).Seconds()
}

// count keeps the last ratio through the pause between two windows. Rates are compared, since the two may have been counted for different times.
func (v *vitals) count(cycles, instructions counter.Total) {
	if cycles.Time == v.cycles.Time || instructions.Time == v.instructions.Time {
		return
	}
	rate := func(now, before counter.Total) float64 {
		return (now.Count - before.Count) / (now.Time - before.Time).Seconds()
	}
	if v.perCycle = 0; cycles.Count > v.cycles.Count {
		v.perCycle = rate(instructions, v.instructions) / rate(cycles, v.cycles)
	}
	v.cycles, v.instructions = cycles, instructions
}

func (v *vitals) export() status.Vitals {
	ratio := func(part, whole float64) *float64 {
		if part < 0 || whole <= 0 {
			return nil
		}
		return new(part / whole)
	}
	grown := func(field cgstat.Field) float64 { return v.grown[slices.Index(vitalFields[:], field)] }
	out := status.Vitals{
		CPU: ratio(grown(cgstat.CPUTotal), v.seconds), Coverage: ratio(v.coverage, 1),
		CPUPressure: ratio(grown(cgstat.CPUSome), v.seconds), MemoryPressure: ratio(grown(cgstat.MemorySome), v.seconds), IOPressure: ratio(grown(cgstat.IOSome), v.seconds),
	}
	// Subtracting the others would not do: the kernel's totals also have cgroups that are excluded, or already gone.
	if v.enclosing {
		out = status.Vitals{CPU: ratio(v.profiled, v.seconds)}
	} else if grown(cgstat.CPUTotal) == unknown { // as for a task that has only a freezer cgroup
		out.CPU = ratio(v.profiled, v.seconds)
	}
	// A target is read a little after the time of its collection, and by more in one than in another.
	if out.CPU != nil {
		*out.CPU = min(*out.CPU, float64(v.cpus))
	}
	if v.cpuLimit.cgroup != "" {
		out.CPULimit, out.CPULimitCgroup, out.Throttled = new(v.cpuLimit.value), v.cpuLimit.cgroup, ratio(v.throttled, 1)
	}
	if v.memoryLimit.cgroup != "" {
		out.MemoryLimit, out.MemoryLimitCgroup = new(v.memoryLimit.value), v.memoryLimit.cgroup
	}
	if v.perCycle > 0 {
		out.InstructionsPerCycle = new(v.perCycle)
	}
	return out
}

// cyclesAndInstructions finds the first two such events that count the same modes.
func cyclesAndInstructions(events []event.Event) (cycles, instructions int, found bool) {
	for cycles, c := range events {
		instructions = slices.IndexFunc(events, func(e event.Event) bool {
			return e.Kind == event.Hardware && e.Config == unix.PERF_COUNT_HW_INSTRUCTIONS && e.NoUser == c.NoUser && e.NoKernel == c.NoKernel
		})
		if c.Kind == event.Hardware && c.Config == unix.PERF_COUNT_HW_CPU_CYCLES && instructions >= 0 {
			return cycles, instructions, true
		}
	}
	return 0, 0, false
}

// observe brings a target's vitals up to a collection.
func (m *Targets) observe(s *state, sampled profile, cpus int, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s.vitals.advance(s, sampled, cpus, now)
	if cycles, instructions, found := cyclesAndInstructions(m.options.Events); found {
		s.vitals.count(s.totals[cycles], s.totals[instructions])
	}
}

// Vitals describes each target's last interval. It may be called during a collection.
func (m *Targets) Vitals() map[*target.Target]status.Vitals {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[*target.Target]status.Vitals, len(m.observed))
	for _, s := range m.observed {
		all[s.target] = s.vitals.export()
	}
	return all
}
