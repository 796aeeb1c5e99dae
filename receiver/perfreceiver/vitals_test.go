//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

func (a *agent) vitalsOf(c *testbed.Cgroup) status.Vitals {
	for t, vitals := range a.monitor.Vitals() {
		if t.Path() == c.Path {
			return vitals
		}
	}
	return status.Vitals{}
}

func TestAParentsLimitsAreReportedAsItsOwnAndWithItsThrottling(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	slice := top.Child("pod.slice")
	cpu := slice.LimitCPU("10000")
	slice.LimitMemory("96M")
	pids, _ := slice.Control("pids")
	write(t, pids+"/pids.max", "200")
	app, sidecar := slice.Child("app.service"), slice.Child("sidecar.service")
	for _, controller := range []string{"cpu", "memory", "pids"} {
		app.Control(controller)
	}
	sidecar.LimitCPU("5000")
	sidecar.LimitMemory("32M")
	sidecar.Start("sleep", "600")
	busy := app.Start(workload, "alpha", "600000")
	// A looser parent is read only once it has throttled, and its share needs two readings.
	testbed.WaitFor(t, "the first throttling", func() bool {
		throttled, _ := kernelSays(cpu+"/cpu.stat", "^nr_throttled ")
		return throttled > 1
	})
	a := startPipelines(t, "metrics", top)

	var vitals status.Vitals
	testbed.WaitFor(t, "throttling", func() bool {
		vitals = a.vitalsOf(app)
		return vitals.Throttled != nil && *vitals.Throttled > 0.75
	})
	// A v1 hierarchy has the slice below the test's own cgroup.
	assert.True(t, strings.HasSuffix(vitals.CPULimitCgroup, slice.Path) && strings.HasSuffix(vitals.MemoryLimitCgroup, slice.Path), "%+v", vitals)
	assert.Equal(t, []*float64{new(0.1), new(float64(96 << 20))}, []*float64{vitals.CPULimit, vitals.MemoryLimit})
	vitals = a.vitalsOf(sidecar)
	assert.Equal(t, []any{new(0.1), "pod.slice"}, []any{vitals.CPULimit, path.Base(vitals.CPULimitCgroup)}, "the looser quota is the one that runs out")
	assert.Equal(t, []any{new(float64(32 << 20)), "sidecar.service"}, []any{vitals.MemoryLimit, path.Base(vitals.MemoryLimitCgroup)})

	busy.Kill()
	points := a.next(app).Where(func(p testbed.Point) bool { return path.Base(p.Labels["parent.cgroup.path"]) == "pod.slice" })
	throttled, _ := kernelSays(cpu+"/cpu.stat", "^nr_throttled ")
	for metric, want := range map[string]float64{"cpu.limit": 0.1, "cpu.throttled.periods": throttled, "memory.limit": 96 << 20, "pids.limit": 200} {
		assert.InDelta(t, want, points.Named("container.parent."+metric).Last().Value, 0, metric)
	}
	for _, metric := range []string{"cpu.limit", "cpu.throttled.periods", "memory.limit", "pids.limit"} {
		assert.Empty(t, a.reported().Of(app.Path).Named("container."+metric), "a sum of the targets' own limits has no parent's")
	}
	assert.Empty(t, a.reported().Of(sidecar.Path).Named("container.parent.memory.limit"), "it is looser, and far from full")
}

func TestATargetWithOthersInsideItShowsOnlyItsOwnCPUUse(t *testing.T) {
	for name, c := range map[string]struct{ pipelines, exclude string }{
		"a target": {"profiles metrics", "/none"}, "an excluded cgroup": {"profiles metrics", "/**/inner"}, "no profiles": {"metrics", "/none"},
	} {
		t.Run(name, func(t *testing.T) {
			top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
			top.Start("sleep", "600")
			inner := top.Child("inner")
			inner.Start(workload, "wait", "alpha", "600000").Waiting().Resume()
			a := startPipelines(t, c.pipelines, top, func(config *Config) { config.Cgroups.Exclude = []string{c.exclude} })
			a.next(top)
			var want status.Vitals
			if c.pipelines != "metrics" {
				want.CPU = new(0.0)
			}
			got := a.vitalsOf(top)
			got.MemoryLimit, got.MemoryLimitCgroup = nil, "" // the test itself may run under one
			assert.Equal(t, want, got)
			if c.exclude == "/none" {
				require.NotNil(t, a.vitalsOf(inner).CPU)
				assert.Positive(t, *a.vitalsOf(inner).CPU)
			}
		})
	}
}
