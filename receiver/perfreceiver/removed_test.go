//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

const oomKills = "container.memory.oom_kills"

// held waits until a series has had a value in three collections running, which is what lets a scraper see it.
func (a *agent) held(c *testbed.Cgroup, metric string, value float64) {
	a.t.Helper()
	testbed.WaitFor(a.t, metric+" of "+c.Path, func() bool {
		points := a.reported().Of(c.Path).Named(metric)
		return len(points) >= 3 && !slices.ContainsFunc(points[len(points)-3:], func(p testbed.Point) bool { return p.Ended || p.Value != value })
	})
}

func TestAnOOMKillIsCountedOnceUnderItsVictimsTarget(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	hog := func(c *testbed.Cgroup) { c.Start(workload, "touch", "50000").WaitKilled() }
	limited := func(name string) *testbed.Cgroup {
		c := top.Child(name)
		c.LimitMemory("32M")
		return c
	}
	older := limited("older.service")
	hog(older)
	older.Start("sleep", "600")
	a := startPipelines(t, "metrics", top)

	collected := limited("collected.service")
	p := collected.Start(workload, "wait", "touch", "50000").Waiting()
	a.next(collected)
	p.Resume().WaitKilled()
	collected.RemoveAll()

	brief := limited("brief.service")
	hog(brief)
	brief.RemoveAll()

	slice := limited("shared.slice")
	victim, spared := slice.Child("victim.service"), slice.Child("spared.service")
	victim.Control("memory")
	spared.Control("memory")
	spared.Start("sleep", "600")
	hog(victim)
	victim.RemoveAll()

	nested := limited("nested.service")
	worker := nested.Child("worker")
	worker.Control("memory")
	hog(worker)

	var restarted *testbed.Cgroup
	for range 2 {
		restarted = limited("restarted.service")
		hog(restarted)
		restarted.RemoveAll()
	}
	limited("restarted.service").Start("sleep", "600")
	hog(older)

	for c, want := range map[*testbed.Cgroup]float64{older: 2, collected: 1, brief: 1, victim: 1, spared: 0, nested: 1, restarted: 2} {
		a.held(c, oomKills, want)
		for _, p := range a.reported().Of(c.Path).Named(oomKills) {
			assert.LessOrEqual(t, p.Value, want, c.Path)
		}
	}
	assert.Zero(t, a.count("metrics_dropped"))
	a.finish()
	assert.True(t, a.reported().Of(brief.Path).Named(oomKills).Last().Ended)
}

func TestAKillForLackOfTheMachinesMemoryIsCounted(t *testing.T) {
	testbed.NeedGuest(t)
	top := testbed.NewCgroup(t)
	a := startPipelines(t, "metrics", top)
	c := top.Child("unlimited.service")
	p := c.Start("sh", "-c", "echo 1000 > /proc/self/oom_score_adj; echo waiting; exec sleep 600").Waiting()
	require.NoError(t, os.WriteFile("/proc/sysrq-trigger", []byte("f"), 0))
	p.WaitKilled()
	c.Remove()
	a.held(c, oomKills, 1)
}

// secondsByMode is a cgroup's user and system time, which v1 counts in ticks.
func secondsByMode(c *testbed.Cgroup) float64 {
	if ticks, v1 := kernelSays(c.Dir+"/cpuacct.stat", `^\w+ `); v1 {
		return ticks / 100
	}
	return c.CPUTime().Seconds()
}

func TestAJobThatIsNeverSampledHasItsCPUTimeAndItsSliceIsNoTarget(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	a := startPipelines(t, "metrics", top, configured(t, "collection_interval: 1h"))
	if a.discovery.Mounts().IsV1() {
		t.Skip("on pure v1, only a sample or a collection says whose a task is")
	}
	slice := top.Child("jobs.slice")
	job := slice.Child("job.service")
	job.Run(workload, "alpha", "20")
	want := job.CPUTime().Seconds()
	top.Child("next.service").Run(workload, "alpha", "200")
	job.Remove()
	a.finish()

	points := a.reported().Of(job.Path).Where(func(p testbed.Point) bool { return !p.Ended })
	assert.InDelta(t, want, points.Named("container.cpu.time", "user").Last().Value+points.Named("container.cpu.time", "system").Last().Value, 0.005)
	assert.Empty(t, a.reported().Of(slice.Path))
}

func TestARemovedTargetsLastCPUTimeIsHeldAndThenEnds(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	collected := top.Child("collected.service")
	collected.Control("memory")
	p := collected.Start(workload, "wait", "alpha", "200").Waiting()
	a := startPipelines(t, "profiles metrics", top) // its first census finds the v1 cgroups
	a.next(collected)

	// Each is removed once the next has run, which is about as soon as a container runtime would.
	p.Resume().Wait()
	brief := top.Child("brief.service")
	brief.Run(workload, "alpha", "200")
	want := map[*testbed.Cgroup]float64{collected: secondsByMode(collected), brief: secondsByMode(brief)}
	collected.RemoveAll()
	top.Child("next.service").Run(workload, "alpha", "200")
	brief.Remove()

	for c, seconds := range want {
		testbed.WaitFor(t, "the end of "+c.Path, func() bool { return a.reported().Of(c.Path).Named("container.cpu.time").Last().Ended })
		open := a.reported().Of(c.Path).Where(func(p testbed.Point) bool { return !p.Ended })
		user, system := open.Named("container.cpu.time", "user"), open.Named("container.cpu.time", "system")
		assert.InDelta(t, seconds, user.Last().Value+system.Last().Value, 0.011, c.Path)
		assert.GreaterOrEqual(t, len(user.Where(func(p testbed.Point) bool { return p.Value == user.Last().Value })), 7)
	}
	levels := a.reported().Of(collected.Path).Named("container.memory.usage")
	assert.True(t, levels.Last().Ended)
	assert.Len(t, a.reported().Of(collected.Path).Named("container.cpu.time", "user").Where(func(p testbed.Point) bool {
		return !p.Ended && !p.Time.Before(levels.Last().Time)
	}), 7, "only counters are held")
}
