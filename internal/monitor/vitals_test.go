//go:build linux && (amd64 || arm64)

package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/cgstat"
	"github.com/otelcol-perf/otelcol-perf/internal/counter"
	"github.com/otelcol-perf/otelcol-perf/internal/event"
	"github.com/otelcol-perf/otelcol-perf/internal/status"
)

func TestWhatIsNotKnownIsAbsent(t *testing.T) {
	var v vitals
	for range 2 {
		v.advance(&cgstat.Stats{}, time.Now())
		assert.Equal(t, status.Vitals{}, v.export())
	}
}

func TestInstructionsPerCycleAreThoseOfTheLastWindow(t *testing.T) {
	var v vitals
	for _, step := range []struct {
		cycles, instructions counter.Total
		want                 float64
	}{
		{counter.Total{Count: 100, Time: time.Second}, counter.Total{Count: 50, Time: time.Second}, 0.5},
		{counter.Total{Count: 100, Time: time.Second}, counter.Total{Count: 50, Time: time.Second}, 0.5},
		{counter.Total{Count: 300, Time: 3 * time.Second}, counter.Total{Count: 250, Time: 2 * time.Second}, 2},
	} {
		v.count(step.cycles, step.instructions)
		assert.Equal(t, step.want, *v.export().InstructionsPerCycle)
	}
}

func TestCyclesArePairedWithInstructionsOfTheSameModes(t *testing.T) {
	hardware := func(config uint64, userOnly bool) event.Event {
		return event.Event{Kind: event.Hardware, Config: config, Modifiers: event.Modifiers{NoKernel: userOnly}}
	}
	cycles, instructions, found := cyclesAndInstructions([]event.Event{event.CPUClock, hardware(0, false), hardware(1, true), hardware(0, true)})
	require.True(t, found)
	assert.Equal(t, []int{3, 2}, []int{cycles, instructions})
	_, _, found = cyclesAndInstructions([]event.Event{hardware(0, false), hardware(1, true)})
	assert.False(t, found)
}
