package mesos

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
)

// Window is the agent's last run of perf stat. The agent repeats it until the next has ended.
type Window struct {
	// Timestamp tells windows apart. Both are in seconds.
	Timestamp, Duration float64
	// Counts is empty if there has been no window. Otherwise it has each event once.
	Counts []Count

	malformed bool
}

// Count is one event's total in a window. Clocks count nanoseconds.
type Count struct {
	// Event is perf's spelling.
	Event string
	Value float64
}

type perfField struct {
	name  string
	event event.Event
}

// perfFields lists the fields of Mesos's PerfStatistics, which bounds a task's series.
var perfFields = sync.OnceValue(func() (fields []perfField) {
	names := strings.Fields(`cycles cpu_cycles stalled_cycles_frontend stalled_cycles_backend instructions cache_references cache_misses
		branches branch_misses bus_cycles ref_cycles cpu_clock task_clock page_faults minor_faults major_faults context_switches
		cpu_migrations alignment_faults emulation_faults l1_icache_loads l1_icache_load_misses l1_icache_prefetches
		l1_icache_prefetch_misses itlb_loads itlb_load_misses branch_loads branch_load_misses`)
	for _, cache := range []string{"l1_dcache", "llc", "dtlb", "node"} {
		for _, operation := range []string{"loads", "load_misses", "stores", "store_misses", "prefetches", "prefetch_misses"} {
			names = append(names, cache+"_"+operation)
		}
	}
	for _, name := range names {
		if e, err := event.Parse(name); err == nil {
			fields = append(fields, perfField{name, e})
		}
	}
	return fields
})

// UnmarshalJSON implements json.Unmarshaler.
func (w *Window) UnmarshalJSON(data []byte) error {
	var figures map[string]Figure
	err := json.Unmarshal(data, &figures)
	timestamp, duration := figures["timestamp"], figures["duration"]
	*w = Window{Timestamp: timestamp.Value, Duration: duration.Value}
	if w.malformed = err != nil || len(figures) > 0 && (!timestamp.Known || !duration.Known); w.malformed || w.Duration == 0 {
		return nil
	}
	for _, field := range perfFields() {
		figure := figures[field.name]
		w.malformed = w.malformed || figure.malformed
		if !figure.Known || slices.ContainsFunc(w.Counts, func(c Count) bool { return c.Event == field.event.Name }) {
			continue
		}
		if field.event.IsClock() {
			figure.Value *= 1e6 // perf stat prints milliseconds
		}
		w.Counts = append(w.Counts, Count{field.event.Name, figure.Value})
	}
	return nil
}
