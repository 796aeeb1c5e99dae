//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func setKernelFile(t *testing.T, path, value string) {
	old, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(value), 0))
	t.Cleanup(func() { assert.NoError(t, os.WriteFile(path, old, 0)) })
}

func TestACPUIsSampledAgainAfterItWasOffline(t *testing.T) {
	testbed.NeedGuest(t)
	const online = "/sys/devices/system/cpu/cpu1/online"
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	setKernelFile(t, online, "0")
	a := startAgent(t, top)

	// First a CPU that was never seen, then one that goes and comes back within an interval.
	for round, states := range [][]string{{"1"}, {"0", "1"}} {
		c := top.Child(strconv.Itoa(round))
		for _, state := range states {
			require.NoError(t, os.WriteFile(online, []byte(state), 0))
		}
		p := c.Start("taskset", "2", workload, "alpha", "600000")
		testbed.WaitFor(t, "named samples from the CPU", func() bool { return len(a.delivered().Of(c.Path).In("main.alpha")) > 0 })
		p.Kill()
	}
	assert.Zero(t, a.logs.FilterLevelExact(zap.ErrorLevel).Len())
	a.finish()
}

func TestHiddenKernelSymbolsCostOneWarningAndNoTime(t *testing.T) {
	testbed.NeedGuest(t)
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	setKernelFile(t, "/proc/sys/kernel/kptr_restrict", "2")
	a := startAgent(t, top)
	top.Run(workload, "read", "700", "/dev/zero")
	samples := a.finish()

	assertMostlyIn(t, samples.In("[kernel]"), "main.main")
	top.AssertSampled(top.CPUTime(), samples.CPU(), 0.1)
	warnings := a.logs.FilterLevelExact(zap.WarnLevel).All()
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, "kptr_restrict")
}

func TestAModuleLoadedLaterHasNames(t *testing.T) {
	testbed.NeedGuest(t)
	top, lower := testbed.NewCgroup(t), t.TempDir()
	testbed.Copy(t, testbed.GoWorkload(t), lower+"/workload")
	require.NoError(t, os.WriteFile(lower+"/small", []byte("text"), 0o600))
	testbed.Run(t, "rmmod", "overlay")
	a := startAgent(t, top)
	testbed.Run(t, "insmod", "/modules/overlay.ko")
	root := mountOverlay(t, lower)
	top.Run(filepath.Join(root, "workload"), "read", "1500", filepath.Join(root, "small"))
	samples := a.finish()

	assert.Equal(t, "[overlay]", frameOf(t, samples, "ovl_read_iter").File)
	assertMostlyIn(t, samples.In("ovl_read_iter"), "main.main")
}

func TestAThrottledClockKeepsItsValue(t *testing.T) {
	testbed.NeedGuest(t)
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	setKernelFile(t, "/proc/sys/kernel/perf_event_max_sample_rate", "100")
	a := startAgent(t, top, configured(t, "samplers: [{frequency: 997}]"))
	top.Run(workload, "alpha", "1000")
	samples := a.finish()

	t.Log(top.CPUTime(), samples.CPU(), a.count("samples_taken"), a.count("throttles"))
	assert.Less(t, float64(a.count("samples_taken")), 997*top.CPUTime().Seconds()*0.7)
	assert.Positive(t, a.count("throttles"))
	top.AssertSampled(top.CPUTime(), samples.CPU(), 0.1)
}

func TestACPUIsCountedAgainAfterItWasOffline(t *testing.T) {
	testbed.NeedGuest(t)
	const online = "/sys/devices/system/cpu/cpu1/online"
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	a := startPipelines(t, "metrics", top, configured(t, "counters: {events: [faults]}"))
	setKernelFile(t, online, "0")
	require.NoError(t, os.WriteFile(online, []byte("1"), 0))
	top.Start("taskset", "2", workload, "churn", "600000")
	testbed.WaitFor(t, "counts from the CPU", func() bool { return counted(a.reported(), top, "page-faults") > 20000 })
	assert.Zero(t, a.logs.FilterLevelExact(zap.ErrorLevel).Len())
}

func stepClock(t *testing.T, by time.Duration) {
	to := unix.NsecToTimespec(time.Now().Add(by).UnixNano())
	require.NoError(t, unix.ClockSettime(unix.CLOCK_REALTIME, &to))
}

func TestAClockThatStepsLeavesCPUFiguresPossible(t *testing.T) {
	testbed.NeedGuest(t)
	top := testbed.NewCgroup(t)
	top.Start(testbed.GoWorkload(t), "wait", "alpha", "600000").Waiting().Resume()
	a := startPipelines(t, "metrics", top, configured(t, "processes: {enabled: true}"))
	a.clockSteps.Store(true)
	open := func(metric string) testbed.Points {
		return a.reported().Of(top.Path).Named(metric, "user").Where(func(p testbed.Point) bool { return !p.Ended })
	}
	var ahead time.Duration
	t.Cleanup(func() { stepClock(t, -ahead) })
	// A span of wall time would be an hour too long after the first step, and negative after the second.
	for _, by := range []time.Duration{0, time.Hour, -2 * time.Hour} {
		stepClock(t, by)
		ahead += by
		cgroups, processes := len(open("container.cpu.time")), len(open("process.cpu.utilization"))
		testbed.WaitFor(t, "three more collections", func() bool {
			for _, vitals := range a.monitor.Vitals() {
				if by != 0 { // by then there has been a span
					require.NotNil(t, vitals.CPU)
					require.True(t, *vitals.CPU > 0.01 && *vitals.CPU <= float64(len(onlineCPUs(t))), "%v CPUs", *vitals.CPU)
				}
			}
			return len(open("container.cpu.time")) >= cgroups+3 && len(open("process.cpu.utilization")) >= processes+3
		})
	}
	for _, p := range open("process.cpu.utilization") {
		assert.True(t, p.Value > 0.01 && p.Value <= 1, "%v of the machine", p.Value)
	}
	for _, metric := range []string{"container.cpu.time", "process.cpu.time"} {
		assert.IsNonDecreasing(t, valuesOf(open(metric)), metric)
	}
}

func valuesOf(points testbed.Points) (values []float64) {
	for _, p := range points {
		values = append(values, p.Value)
	}
	return values
}
