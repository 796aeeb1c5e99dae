package sampler

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
)

// divided returns the time of two stacks and of the mark, after the stacks have made claims in turn.
func divided(maxClaims int, usual, overrun float64, estimates ...float32) (values [3]uint64) {
	table, u := aggregate.NewTable(aggregate.Within(1<<20)), unsampled{maxClaims: maxClaims}
	for address := range uint64(2) {
		table.Add(aggregate.Task{}, []uint32{table.Frames.Index(aggregate.Frame{Module: 9, Address: address})}, 1, 0)
	}
	for i, estimate := range estimates {
		u.claim(aggregate.Task{}, claim{uint32(i % 2), estimate})
	}
	u.measured(aggregate.Task{}, usual, overrun)
	u.divide(table)
	for i, s := range table.Stacks {
		values[i] = s.Value
	}
	return values
}

func TestMeasuredTimeGoesToTheStacksThatClaimItAndOtherwiseToAMark(t *testing.T) {
	assert.Equal(t, [3]uint64{750, 250, 0}, divided(10, 1000, 0, 3000, 1000), "estimates that are too high")
	assert.Equal(t, [3]uint64{750, 250, 0}, divided(10, 1000, 0, 600, 200), "estimates that are a little low")
	assert.Equal(t, [3]uint64{60, 20, 920}, divided(10, 1000, 0, 30, 10), "estimates that are far too low")
	assert.Equal(t, [3]uint64{0, 0, 1000}, divided(10, 1000, 0), "no sample")
	assert.Equal(t, [3]uint64{750, 250, 5000}, divided(10, 1000, 5000, 6000, 2000), "unusually long sleeps")
}

func TestPastTheLimitOnClaimsEachStackStillGetsItsShareOnAverage(t *testing.T) {
	const rounds = 10000
	var first uint64
	for range rounds {
		first += divided(1, 1000, 0, 400, 100, 350, 150)[0]
	}
	assert.InDelta(t, 750, first/rounds, 25) // over five standard deviations
}
