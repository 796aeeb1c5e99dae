package delta

// Event is something that a Merger counts.
type Event struct {
	Kind   Kind
	Reason string
}

// Kind groups events that are counted in one unit.
type Kind int

// The kinds of event.
const (
	// Handled is what became of a cumulative profile.
	Handled Kind = iota
	// Reset is a sign that a series' process has restarted.
	Reset
	// Eviction is a series that was forgotten.
	Eviction
	// Loss is a delta that will never be delivered.
	Loss
)

// EvictedForMemory means that the series do not all fit.
var EvictedForMemory = Event{Eviction, "memory"}

var (
	handledConverted  = Event{Handled, "converted"}
	handledBaseline   = Event{Handled, "baseline"}
	handledDuplicate  = Event{Handled, "duplicate"}
	handledOutOfOrder = Event{Handled, "out_of_order"}
	handledHeldBack   = Event{Handled, "held_back"}

	resetIdentity = Event{Reset, "identity"}
	resetMappings = Event{Reset, "mappings"}
	resetVanished = Event{Reset, "stack_vanished"}
	resetFell     = Event{Reset, "stacks_fell"}

	evictedStale = Event{Eviction, "stale"}

	lostRefused = Event{Loss, "refused"}
	lostReset   = Event{Loss, "reset"}
	lostEvicted = Event{Loss, "evicted"}
)
