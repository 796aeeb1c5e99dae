package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"
)

// run simulates a load that would take some cores at the full rates, and returns the cores that it took.
func run(g *Governor, seconds int, fixed, sampling, reporting float64) (spent float64) {
	var unreported float64
	for second := 1; second <= seconds; second++ {
		stride := float64(g.Stride())
		cost := fixed + sampling/stride
		spent, unreported = spent+cost, unreported+reporting/stride
		if g.Sampled(time.Duration(cost*1e9), time.Second); second%10 == 0 {
			g.Reported(time.Duration(unreported*1e9), 10*time.Second)
			spent, unreported = spent+unreported, 0
		}
	}
	return spent / float64(seconds)
}

func TestAnyLoadSettlesWithinTheBudgetAndTheFullRatesReturn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := &Governor{Cores: 0.04, Most: MaxStride}
		fixed, sampling, reporting := rapid.Float64Range(0, 0.005).Draw(t, "fixed"), rapid.Float64Range(0.05, 20).Draw(t, "sampling"), rapid.Float64Range(0, 1).Draw(t, "reporting")
		run(g, 60, fixed, sampling, reporting)
		spent := run(g, 60, fixed, sampling, reporting)
		assert.LessOrEqual(t, spent, g.Cores*1.05)
		assert.Greater(t, spent, g.Cores/2.1, "it samples as much as it may")
		run(g, 60, fixed, 0.001, 0.001)
		assert.Equal(t, 1, g.Stride())
	})
}

func TestOneCostlyReportSlowsNothing(t *testing.T) {
	g := &Governor{Cores: 0.04, Most: MaxStride}
	g.Reported(300*time.Millisecond, time.Second)
	assert.Equal(t, 1, g.Stride())
}

func TestFixedCostsTakeTheirPartOfTheBudgetAndNoMore(t *testing.T) {
	g := &Governor{Cores: 0.04, Most: MaxStride}
	g.Fixed(280*time.Millisecond, 10*time.Second)
	run(g, 60, 0, 0.03, 0)
	assert.Equal(t, 3, g.Stride())
	run(g, 60, 0, 0.01, 0)
	assert.Equal(t, 1, g.Stride())
}
