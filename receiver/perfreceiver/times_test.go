//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func (a *agent) covered() testbed.Spans {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.spans
}

// awaitCoverage waits for a profile that ends after now.
func (a *agent) awaitCoverage() {
	now := time.Now()
	testbed.WaitFor(a.t, "the next interval", func() bool {
		return len(a.covered().Where(func(s testbed.Span) bool { return s.End.After(now) })) > 0
	})
}

func TestATargetsProfilesBeginAndEndWithItsWorkload(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	// One cgroup is older than the agent, and both outlast their workloads.
	old := top.Child("old.service")
	a := startAgent(t, top)
	top.Run(workload, "alpha", "50") // so that idle intervals have a target to go under
	for _, c := range []*testbed.Cgroup{old, top.Child("new.service")} {
		a.awaitCoverage()
		beforeStart := time.Now()
		p := c.Start(workload, "alpha", "50", "wait", "alpha", "600000").Waiting()
		afterStart := time.Now()
		// A part of the target that comes and goes does not end it.
		c.Child("part").Run(workload, "alpha", "10")
		a.awaitCoverage()
		used := c.CPUTime()
		p.Resume()
		testbed.WaitFor(t, "more work", func() bool { return c.CPUTime() > used+50*time.Millisecond })
		beforeEnd := time.Now()
		p.Kill()
		afterEnd := time.Now()
		a.awaitCoverage()

		spans := a.covered().Sampled(c.Path)
		require.GreaterOrEqual(t, len(spans), 2)
		const slack = 20 * time.Millisecond // a task leaves its cgroup just after its parent has been told
		assert.WithinRange(t, spans[0].Start, beforeStart.Add(-time.Millisecond), afterStart, c.Path)
		assert.WithinRange(t, spans[len(spans)-1].End, beforeEnd.Add(-slack), afterEnd.Add(slack), c.Path)
	}
}

func TestAnIdleMachineIsCoveredByOneEmptyProfileOfEachType(t *testing.T) {
	top, program := testbed.NewCgroup(t), testbed.Stacks(t, "gcc")
	earlier, later, gone := top.Child("a.service"), top.Child("b.service"), top.Child("c.service")
	a := startAgent(t, top, configured(t, "samplers: [{frequency: 251}, {event: page-faults, period: 1}]"))
	for _, c := range []*testbed.Cgroup{earlier, later, gone} {
		c.Run(program, "leaf", "100")
		if c == gone {
			c.Remove()
		}
		a.awaitCoverage()
	}
	lastProfile := a.pool.Status()[1].LastProfile
	idleSince := time.Now()
	a.awaitCoverage()
	a.awaitCoverage()
	assert.Equal(t, lastProfile, a.pool.Status()[1].LastProfile, "an empty profile is not news of its target")
	a.finish()

	for _, sampleType := range []string{"cpu", "page_faults"} {
		spans := a.covered().Where(func(s testbed.Span) bool { return s.Type == sampleType })
		first, last := spans.Where(func(s testbed.Span) bool { return s.Total == 0 })[0], spans[len(spans)-1]
		assert.Equal(t, last.End.Sub(first.Start), spans.Covered(), "%s has no gap", sampleType)
		idle := spans.Where(func(s testbed.Span) bool { return s.End.After(idleSince) })
		require.GreaterOrEqual(t, len(idle), 2)
		for i, s := range idle {
			assert.Equal(t, later.Path, s.CgroupPath)
			assert.Zero(t, s.Total)
			assert.True(t, i == 0 || s.Start.Equal(idle[i-1].End), "one for each interval")
		}
	}
	assert.Empty(t, a.warnings())
}

func TestAJobThatIsShorterThanOneSampleDoesNotSeemToUseManyCores(t *testing.T) {
	top, program := testbed.NewCgroup(t), testbed.Stacks(t, "gcc")
	a := startAgent(t, top, configured(t, "samplers: [{frequency: 19}]"))
	sampled := func(s testbed.Span) bool { return s.Total > 0 }
	jobs := 0
	testbed.WaitFor(t, "three sampled jobs", func() bool {
		jobs++
		top.Child(fmt.Sprint("job", jobs, ".service")).Run(program, "leaf", "5")
		return len(a.covered().Where(sampled)) >= 3
	})
	for _, s := range a.covered().Where(sampled) {
		assert.GreaterOrEqual(t, s.End.Sub(s.Start), time.Second/19, s.CgroupPath)
	}
}
