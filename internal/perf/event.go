package perf

import (
	"maps"
	"slices"
	"time"
)

// Event is something that can be sampled.
type Event struct {
	// Name is perf's spelling.
	Name string
	// SampleType and Unit describe the values of its profiles.
	SampleType, Unit string

	kind   uint32
	config uint64
}

// PERF_TYPE_SOFTWARE and PERF_COUNT_SW_CPU_CLOCK, spelt out so that this file builds everywhere.
const (
	typeSoftware   = 1
	configCPUClock = 0
)

// CPUClock is time spent on a CPU.
var CPUClock = Event{Name: "cpu-clock", SampleType: "cpu", Unit: "nanoseconds", kind: typeSoftware, config: configCPUClock}

var events = map[string]Event{CPUClock.Name: CPUClock}

// LookupEvent finds an event by name.
func LookupEvent(name string) (Event, bool) {
	event, ok := events[name]
	return event, ok
}

// EventNames lists the events that LookupEvent knows.
func EventNames() []string { return slices.Sorted(maps.Keys(events)) }

// Sampler is an event with the rate at which each CPU samples it.
type Sampler struct {
	Event     Event
	Frequency int
}

// Period is how much of the event one sample stands for.
func (s Sampler) Period() int64 { return int64(time.Second) / int64(s.Frequency) }
