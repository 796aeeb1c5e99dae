//go:build linux && (amd64 || arm64)

package monitor

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/cgstat"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/counter"
	"github.com/otelcol-perf/otelcol-perf/internal/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

// vitalFields are the totals whose growth the status page shows.
var vitalFields = [...]cgstat.Field{cgstat.CPUTotal, cgstat.CPUPeriods, cgstat.ThrottledPeriods, cgstat.CPUSome, cgstat.MemorySome, cgstat.IOSome}

// unknown stands for a figure that is not known. None can be negative.
const unknown = -1

// shortestSpan is the least that a rate is taken over: the kernel adds to a running task's time once in each tick.
const shortestSpan = 100 * time.Millisecond

// vitals is what a target did between its last two collections.
type vitals struct {
	at                       time.Time
	cpus                     int
	seconds, limit, coverage float64
	totals, grown            [len(vitalFields)]float64

	cycles, instructions counter.Total
	perCycle             float64
}

// advance leaves a reading that follows the last too closely to be part of the next span.
func (v *vitals) advance(stats *cgstat.Stats, cpus int, now time.Time) {
	if now.Sub(v.at) < shortestSpan {
		return
	}
	for i, field := range vitalFields {
		total, known := stats.Get(field)
		if v.grown[i] = total - v.totals[i]; !known || v.at.IsZero() || v.totals[i] == unknown {
			v.grown[i] = unknown
		}
		if v.totals[i] = total; !known {
			v.totals[i] = unknown
		}
	}
	v.limit, _ = stats.Get(cgstat.CPULimit)
	v.at, v.cpus, v.seconds, v.coverage = now, cpus, now.Sub(v.at).Seconds(), unknown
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
		CPU: ratio(grown(cgstat.CPUTotal), v.seconds), Coverage: ratio(v.coverage, 1), Throttled: ratio(grown(cgstat.ThrottledPeriods), grown(cgstat.CPUPeriods)),
		CPUPressure: ratio(grown(cgstat.CPUSome), v.seconds), MemoryPressure: ratio(grown(cgstat.MemorySome), v.seconds), IOPressure: ratio(grown(cgstat.IOSome), v.seconds),
	}
	// A target is read a little after the time of its collection, and by more in one than in another.
	if out.CPU != nil {
		*out.CPU = min(*out.CPU, float64(v.cpus))
	}
	if v.limit > 0 {
		out.CPULimit = new(v.limit)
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
func (m *Targets) observe(s *state, coverage float64, cpus int, now time.Time) {
	m.vitalsMu.Lock()
	defer m.vitalsMu.Unlock()
	s.vitals.advance(&s.stats, cpus, now)
	s.vitals.coverage = coverage
	if cycles, instructions, found := cyclesAndInstructions(m.options.Events); found {
		s.vitals.count(s.totals[cycles], s.totals[instructions])
	}
}

// Vitals describes each target's last interval. It may be called during a collection.
func (m *Targets) Vitals() map[*target.Target]status.Vitals {
	m.vitalsMu.Lock()
	defer m.vitalsMu.Unlock()
	all := make(map[*target.Target]status.Vitals, len(m.observed))
	for _, s := range m.observed {
		all[s.target] = s.vitals.export()
	}
	return all
}
