//go:build linux && (amd64 || arm64)

package sampler

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestThePopulationHookIsOffWhileCgroupsAreNestedTooDeep(t *testing.T) {
	testbed.NeedGuest(t) // it would pause the hooks of other packages' tests
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	chain := []*testbed.Cgroup{top}
	for len(chain) < bpf.MaxCgroupDepth {
		chain = append(chain, chain[len(chain)-1].Child("d"))
	}
	p := start(t, top)
	seesAJob := func(name string) bool {
		p.Collect()
		top.Child(name).Run(workload, "alpha", "50")
		for key := range p.Collect().Times.Partial {
			if key.Target.Path() == top.Path+"/"+name {
				return true
			}
		}
		return false
	}
	assert.True(t, seesAJob("before.service"))

	chain = append(chain, chain[len(chain)-1].Child("d"))
	testbed.WaitFor(t, "the pause", p.Population().Paused)
	require.NoError(t, p.ResumePopulation())
	assert.False(t, seesAJob("during.service"))
	assert.True(t, start(t, top).Population().Paused(), "it was there first")

	for _, c := range slices.Backward(chain[1:]) {
		c.Remove()
	}
	require.NoError(t, p.ResumePopulation())
	assert.True(t, seesAJob("after.service"))
}
