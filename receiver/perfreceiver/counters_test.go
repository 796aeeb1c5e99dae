//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func counted(points testbed.Points, c *testbed.Cgroup, event string) float64 {
	return points.Of(c.Path).Named("perf.event.count", event).Where(func(p testbed.Point) bool { return !p.Ended }).Last().Value
}

// faultsOf is a process's minor and major faults, by the kernel's own account.
func faultsOf(t *testing.T, pid int) (total float64) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(t, err)
	for _, column := range []int{9, 11} {
		faults, err := strconv.ParseFloat(strings.Fields(string(stat))[column], 64)
		require.NoError(t, err)
		total += faults
	}
	return total
}

func TestPagesAreCreditedToWhoTouchesThemAndNotToItsNeighbour(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	toucher, noisy := top.Child("toucher"), top.Child("noisy")
	// On one CPU, so that they take turns on the same event. Both are there before the agent, as after its restart.
	first := toucher.Start("taskset", "1", workload, "wait", "touch", "50000", "wait").Waiting()
	second := noisy.Start("taskset", "1", workload, "wait", "alpha", "600000").Waiting()
	before := faultsOf(t, second.PID)
	a := startPipelines(t, "metrics", top, configured(t, "counters: {events: [page_faults]}"))
	second.Resume()
	first.Resume().Waiting()
	a.finish()

	own := faultsOf(t, second.PID) - before
	t.Log(counted(a.reported(), toucher, "page-faults"), counted(a.reported(), noisy, "page-faults"), own)
	assert.InEpsilon(t, 50000, counted(a.reported(), toucher, "page-faults"), 0.01)
	assert.NotEmpty(t, a.reported().Of(noisy.Path).Named("perf.event.count"))
	assert.Less(t, counted(a.reported(), noisy, "page-faults"), own+50, "Go's own runtime takes a few, and the kernel tries some twice")
	assert.InDelta(t, 1, a.reported().Of(toucher.Path).Named("perf.event.running_ratio").Last().Value, 0)
	assert.Zero(t, a.count("samples_taken"), "nothing is sampled without a profiles pipeline")
}

func TestATaskThatMovesItselfTakesItsEventsAlong(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	from, to := top.Child("from"), top.Child("to")
	a := startPipelines(t, "metrics", top, configured(t, "counters: {events: [page-faults]}"))
	from.Run("sh", "-c", `echo $$ > "$0/cgroup.procs" && exec "$1" touch 20000`, to.Dir, workload)
	a.finish()
	assert.Greater(t, counted(a.reported(), to, "page-faults"), 20000.0)
	assert.Less(t, counted(a.reported(), from, "page-faults"), 500.0)
}

func TestCountsAgreeWithPerfStat(t *testing.T) {
	testbed.Run(t, "perf", "--version")
	top, workload, output := testbed.NewCgroup(t), testbed.GoWorkload(t), filepath.Join(t.TempDir(), "stat")
	c := top.Child("both")
	if _, err := os.Stat("/sys/fs/cgroup/perf_event"); err == nil {
		c.Control("perf_event")
	}
	p := c.Start(workload, "wait", "nap", "3000", "0.1", "alpha", "1500", "wait").Waiting()
	a := startPipelines(t, "metrics", top, configured(t, "counters: {events: 'task-clock,context-switches'}"))
	name := c.Path[1:]
	stat := top.Child("perf").Start("perf", "stat", "-x,", "-o", output, "-a", "-e", "task-clock,context-switches", "-G", name+","+name, workload, "wait").Waiting()
	p.Resume().Waiting()
	stat.Resume().Wait()
	a.finish()

	text, err := os.ReadFile(output)
	require.NoError(t, err)
	compared := 0
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ","); len(fields) > 3 {
			want, err := strconv.ParseFloat(fields[0], 64)
			require.NoError(t, err, line)
			if compared++; fields[1] == "msec" {
				want *= 1e6
			}
			t.Log(fields[2], want, counted(a.reported(), c, fields[2]))
			assert.InEpsilon(t, want, counted(a.reported(), c, fields[2]), 0.02, fields[2])
		}
	}
	assert.Equal(t, 2, compared)
}

// countingMaps is how many arrays of perf events this process holds. Each window has one.
func countingMaps(t *testing.T) (n int) {
	files, err := filepath.Glob("/proc/self/fdinfo/*")
	require.NoError(t, err)
	for _, file := range files {
		if text, _ := os.ReadFile(file); strings.Contains(string(text), "map_type:\t4\n") {
			n++
		}
	}
	return n
}

func TestWindowsAreNotStretchedOverThePauseAndLeaveNothingAttached(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	busy := top.Child("busy")
	busy.Start(workload, "wait", "alpha", "600000").Waiting().Resume()
	before := descriptors(t)
	a := startPipelines(t, "metrics", top, configured(t, "counters: {events: [task-clock], duration: 500ms, interval: 2s}"))
	var between []int
	for range 3 {
		testbed.WaitFor(t, "a window", func() bool { return countingMaps(t) == 1 })
		testbed.WaitFor(t, "its end", func() bool { return countingMaps(t) == 0 })
		testbed.WaitFor(t, "its descriptors", func() bool { return len(between) == 0 || descriptors(t) <= between[0] })
		between = append(between, descriptors(t))
	}
	a.finish()
	testbed.WaitFor(t, "every descriptor", func() bool { return descriptors(t) <= before })

	open := a.reported().Of(busy.Path).Named("perf.event.time").Last()
	elapsed := open.Time.Sub(open.Start).Seconds()
	assert.GreaterOrEqual(t, open.Value, 1.5)
	assert.Less(t, open.Value, elapsed*0.6)
	busyShare := counted(a.reported(), busy, "task-clock") / 1e9 / open.Value
	assert.True(t, busyShare > 0.1 && busyShare < 1.1, "one thread was on a CPU for %v of the windows", busyShare)
}

func TestACgroupThatGoesKeepsItsCountsAndSpoilsNothing(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	staying := top.Child("staying")
	p := staying.Start(workload, "wait", "touch", "10000", "wait", "touch", "10000", "wait").Waiting()
	a := startPipelines(t, "metrics", top, configured(t, "{collection_interval: 1h, counters: {events: [faults]}}"))
	p.Resume().Waiting()
	var brief *testbed.Cgroup
	for range 3 { // namesakes, whose points must still be in order
		brief = top.Child("brief")
		brief.Run(workload, "touch", "20000")
		brief.Remove()
	}
	p.Resume().Waiting()
	a.finish()

	assert.InEpsilon(t, 20000, counted(a.reported(), staying, "page-faults"), 0.01)
	assert.InEpsilon(t, 20500, counted(a.reported(), brief, "page-faults"), 0.025)
	assert.True(t, a.reported().Of(brief.Path).Named("perf.event.count").Last().Ended)
}

func TestAnEventThatTheMachineLacksGivesOneWarningAndNoSeries(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	a := startPipelines(t, "profiles metrics", top, configured(t, `{
		counters: {events: ["nopmu/event=1/", software/config=9999/, software/config=2/], duration: 900ms, interval: 1s},
		samplers: [{event: "nopmu/event=1/"}, {frequency: 99}]}`))
	p := top.Start(workload, "churn", "600000")
	testbed.WaitFor(t, "several windows", func() bool { return a.reported().Named("perf.event.time").Last().Value > 2 })
	p.Kill()
	assert.NotEmpty(t, a.finish().OfType("cpu"))

	assert.Equal(t, []string{
		"This machine lacks the event nopmu/event=1/, so it has no series and no profiles",
		"This machine lacks the event software/config=9999/, so it has no series and no profiles",
	}, a.warnings())
	assert.Empty(t, a.reported().Where(func(p testbed.Point) bool {
		return p.Labels["perf.event.name"] != "" && p.Labels["perf.event.name"] != "software/config=2/"
	}))
	assert.Greater(t, counted(a.reported(), top, "software/config=2/"), 1000.0, "which is page faults")
}

func TestWithoutHardwareCountersCyclesCostOneWarningAndNothingElse(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	cycles := unix.PerfEventAttr{Type: unix.PERF_TYPE_HARDWARE, Config: unix.PERF_COUNT_HW_CPU_CYCLES, Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{}))}
	if fd, err := unix.PerfEventOpen(&cycles, 0, -1, -1, unix.PERF_FLAG_FD_CLOEXEC); err == nil {
		require.NoError(t, unix.Close(fd))
		t.Skip("this machine counts cycles; the amd64 guests of `make test-kernels` do not")
	}
	a := startPipelines(t, "profiles metrics", top, configured(t, "{counters: {events: [cycles, faults]}, samplers: [{event: cycles}, {frequency: 99}]}"))
	p := top.Start(workload, "churn", "600000")
	testbed.WaitFor(t, "counts and profiles", func() bool {
		return counted(a.reported(), top, "page-faults") > 1000 && len(a.delivered().In("main.churn")) > 0
	})
	p.Kill()
	samples := a.finish()

	assert.Len(t, samples.OfType("cpu"), len(samples))
	assert.Empty(t, a.reported().Named("perf.event.count", "cycles"))
	assert.Equal(t, []string{"This machine lacks the event cycles, so it has no series and no profiles"}, a.warnings())
}
