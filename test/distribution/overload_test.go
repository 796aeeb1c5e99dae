//go:build soak && linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

const (
	budgetMiB, budgetPercent, overloadFrequency = 64, 2, 499
	// collectorMiB is allowed for what the budget does not cover: the Collector, the store, a message and garbage.
	collectorMiB = 20
	// The governor has this long to adapt, and is then watched as long again.
	adapting = 20 * time.Second
)

func TestOverloadKeepsToBothBudgetsAndEnds(t *testing.T) {
	testbed.NeedRoot(t)
	statistics, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	require.NoError(t, err)
	defer statistics.Close()
	overload, ordinary := t.TempDir()+"/overload", testbed.Stacks(t, "gcc")
	testbed.Run(t, "gcc", "-O2", "-pthread", "-o", overload, "testdata/overload.c")

	for _, load := range []struct {
		name      string
		processes int
	}{{"forks", 4 * runtime.NumCPU()}, {"threads", 1}, {"mappings", runtime.NumCPU()}, {"stacks", runtime.NumCPU()}} {
		t.Run(load.name, func(t *testing.T) {
			top := testbed.NewCgroup(t)
			a := newAgent(t).start(fmt.Sprintf(`collection_interval: 5s, samplers: [{frequency: %d}], memory_budget_mib: %d, cpu_budget_percent: %d,
				cgroups: {include: ["%s/**"]}`, overloadFrequency, budgetMiB, budgetPercent, top.Path))
			storm := top.Child("storm.service")
			for range load.processes {
				storm.Start(overload, load.name)
			}
			end := func() { require.NoError(t, os.WriteFile(storm.Dir+"/cgroup.kill", []byte("1"), 0)) }
			t.Cleanup(end)
			a.assertWithinBudgets()
			end()
			a.assertRecovers(top.Child("after.service"), ordinary)
			// With no CPU controller to give it a share, the agent is one among the storm's threads, and falls behind.
			lost := time.Duration(a.count("samples_lost")) * time.Second / overloadFrequency
			storm.AssertSampled(storm.CPUTime(), a.samples("service.name=storm").CPU()+lost, 0.2)
		})
	}
}

func (a *agent) assertWithinBudgets() {
	t := a.t
	var held, resident float64
	watch := func() time.Duration {
		for end := time.After(adapting); ; {
			held = max(held, a.count("memory_used"))
			resident = max(resident, a.anonymousMiB()+a.count("memory_used", `part="kernel"`)/mib)
			select {
			case <-end:
				return a.cgroup.CPUTime() + time.Duration(sumField(t, a.PID, "fdinfo/*", "run_time_ns"))
			case <-time.After(2 * time.Second):
			}
		}
	}
	before := watch()
	percent := 100 * (watch() - before).Seconds() / adapting.Seconds() / float64(runtime.NumCPU())
	t.Logf("%.2f%% of the machine at stride %v; %.0f MiB held and %.0f resident; %v of %v samples lost",
		percent, a.count("sampling_stride"), held/mib, resident, a.count("samples_lost"), a.count("samples_taken"))
	// The budget is the sampler's, and this is the whole process's time.
	assert.Less(t, percent, 1.25*budgetPercent)
	assert.Less(t, held, float64(budgetMiB*mib))
	assert.Less(t, resident, float64(budgetMiB+collectorMiB))
}

func (a *agent) assertRecovers(c *testbed.Cgroup, program string) {
	t, start := a.t, time.Now()
	testbed.WaitFor(t, "the full rate", func() bool {
		taken := time.Since(start) > 5*time.Second // the gauge is of the last interval
		return taken && a.count("sampling_stride") == 1
	})
	t.Logf("at the full rate within %v", time.Since(start).Round(time.Second))
	lost := a.count("samples_lost")
	c.Run(program, "leaf", "3000")
	var samples testbed.Samples
	testbed.WaitFor(t, "an ordinary workload's profile", func() bool {
		samples = a.samples("service.name=after")
		return samples.CPU() > c.CPUTime()*95/100
	})
	assert.Greater(t, samples.In("leaf").In("_start").CPU(), samples.CPU()*97/100)
	assert.InDelta(t, lost, a.count("samples_lost"), 0)
	testbed.WaitFor(t, "every sample to be accounted for", func() bool {
		return a.count("samples_taken") == a.count("samples_delivered")+a.count("samples_lost")
	})
}
