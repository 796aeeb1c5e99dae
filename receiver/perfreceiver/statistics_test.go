//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// kernelSays adds up the numbers that follow a pattern in a file, and reports whether there was any.
func kernelSays(file, pattern string) (total float64, found bool) {
	text, _ := os.ReadFile(file)
	for _, match := range regexp.MustCompile(`(?m)`+pattern+`(\d+)`).FindAllSubmatch(text, -1) {
		n, _ := strconv.ParseFloat(string(match[1]), 64)
		total, found = total+n, true
	}
	return total, found
}

func write(t *testing.T, file, text string) { require.NoError(t, os.WriteFile(file, []byte(text), 0)) }

// figure is a metric, with where the kernel has it.
type figure struct {
	metric, file, pattern string
	perUnit               float64
}

// limit gives a cgroup half a CPU, 128 MiB and 100 threads, and lists its figures.
func limit(t *testing.T, c *testbed.Cgroup) (figures []figure) {
	add := func(dir string, rows ...figure) {
		for _, row := range rows {
			figures = append(figures, figure{row.metric, dir + "/" + row.file, row.pattern, row.perUnit})
		}
	}
	if _, err := os.Stat(c.Dir + "/cpuacct.stat"); err == nil {
		add(c.Dir, figure{"cpu.time user", "cpuacct.stat", "^user ", 100}, figure{"cpu.time system", "cpuacct.stat", "^system ", 100})
	} else {
		add(c.Dir, figure{"cpu.time user", "cpu.stat", "^user_usec ", 1e6}, figure{"cpu.time system", "cpu.stat", "^system_usec ", 1e6},
			figure{"pressure.time cpu some", "cpu.pressure", "^some.*total=", 1e6}, figure{"pressure.time memory full", "memory.pressure", "^full.*total=", 1e6},
			figure{"pressure.time io some", "io.pressure", "^some.*total=", 1e6})
	}
	dir, v1 := c.Control("cpu")
	add(dir, figure{"cpu.periods", "cpu.stat", "^nr_periods ", 1}, figure{"cpu.throttled.periods", "cpu.stat", "^nr_throttled ", 1})
	if v1 {
		write(t, dir+"/cpu.cfs_quota_us", "50000")
		add(dir, figure{"cpu.throttled.time", "cpu.stat", "^throttled_time ", 1e9})
	} else {
		write(t, dir+"/cpu.max", "50000 100000")
		add(dir, figure{"cpu.throttled.time", "cpu.stat", "^throttled_usec ", 1e6})
	}
	if dir, v1 = c.Control("memory"); v1 {
		write(t, dir+"/memory.limit_in_bytes", "128M")
		write(t, dir+"/memory.swappiness", "0")
		add(dir, figure{"memory.usage", "memory.usage_in_bytes", "^", 1}, figure{"memory.rss", "memory.stat", "^total_rss ", 1},
			figure{"memory.swap", "memory.stat", "^total_swap ", 1}, figure{"memory.oom_kills", "memory.oom_control", "^oom_kill ", 1})
	} else {
		write(t, dir+"/memory.max", "128M")
		_ = os.WriteFile(dir+"/memory.swap.max", []byte("0"), 0)
		add(dir, figure{"memory.usage", "memory.current", "^", 1}, figure{"memory.rss", "memory.stat", "^anon ", 1},
			figure{"memory.swap", "memory.swap.current", "^", 1}, figure{"memory.oom_kills", "memory.events", "^oom_kill ", 1})
	}
	if dir, v1 = c.Control("blkio"); v1 {
		// Some kernels keep v1's figures only for a device that has a limit. This is a guest's loop0.
		for _, name := range []string{"/blkio.throttle.read_bps_device", "/blkio.throttle.write_bps_device"} {
			if testbed.InGuest() {
				write(t, dir+name, "7:0 1000000000")
			}
		}
		add(dir, figure{"disk.io write", "blkio.throttle.io_service_bytes_recursive", " Write ", 1}, figure{"disk.operations read", "blkio.throttle.io_serviced_recursive", " Read ", 1})
	} else {
		add(dir, figure{"disk.io write", "io.stat", " wbytes=", 1}, figure{"disk.operations read", "io.stat", " rios=", 1})
	}
	dir, _ = c.Control("pids")
	write(t, dir+"/pids.max", "100")
	add(dir, figure{"pids.count", "pids.current", "^", 1})
	return figures
}

// disk returns a path that is written to a block device. A guest has to make one.
func disk(t *testing.T) string {
	file := filepath.Join(t.TempDir(), "disk")
	if !testbed.InGuest() {
		return file
	}
	require.NoError(t, os.WriteFile(file, make([]byte, 4<<20), 0o600))
	testbed.Run(t, "losetup", "/dev/loop0", file)
	t.Cleanup(func() { testbed.Run(t, "losetup", "-d", "/dev/loop0") })
	return "/dev/loop0"
}

func TestStatisticsAreTheKernelsOwn(t *testing.T) {
	top, workload, file := testbed.NewCgroup(t), testbed.GoWorkload(t), disk(t)
	c, free := top.Child("limited.service"), top.Child("free.service")
	figures := limit(t, c)
	for _, controller := range []string{"cpu", "memory", "pids"} {
		free.Control(controller)
	}
	a := startPipelines(t, "metrics", top)
	free.Start(workload, "wait").Waiting()
	c.Run("sh", "-c", `"$0" touch 50000; dd if=/dev/zero of="$1" bs=64k count=32 conv=fsync && dd if="$1" of=/dev/null bs=64k count=5 iflag=direct; true`, workload, file)
	c.Start(workload, "touch", "5000", "alpha", "300", "wait").Waiting()
	testbed.WaitFor(t, "the controllers", func() bool { return len(a.reported().Of(c.Path).Named("container.pids.count")) > 0 })
	points := a.next(c)

	value := func(metric string) (total float64, found bool) {
		words := strings.Fields(metric)
		for _, p := range points.Named("container."+words[0], words[1:]...) {
			total, found = total+p.Value, true
		}
		return total, found
	}
	for _, f := range figures {
		want, exists := kernelSays(f.file, f.pattern)
		got, reported := value(f.metric)
		t.Log(f.metric, want/f.perUnit, got)
		assert.True(t, exists == reported || want == 0 && strings.HasPrefix(f.metric, "disk"), f.metric)
		assert.InDelta(t, want/f.perUnit, got, 0.02*want/f.perUnit, f.metric)
	}
	for metric, want := range map[string]float64{"cpu.limit": 0.5, "memory.limit": 128 << 20, "pids.limit": 100, "memory.oom_kills": 1} {
		got, _ := value(metric)
		assert.InDelta(t, want, got, 0, metric)
	}
	rss, _ := value("memory.rss")
	workingSet, _ := value("memory.working_set")
	usage, _ := value("memory.usage")
	throttled, _ := value("cpu.throttled.time")
	assert.True(t, 5000*4096 < rss && rss <= workingSet && workingSet <= usage && throttled > 0, "%v %v %v %v", rss, workingSet, usage, throttled)
	if testbed.InGuest() {
		assert.GreaterOrEqual(t, points.Named("container.disk.io", "loop0", "write").Last().Value, float64(2<<20))
	}

	assert.NotEmpty(t, a.reported().Of(free.Path).Named("container.memory.usage"))
	for _, metric := range []string{"cpu.limit", "cpu.throttled.time", "memory.limit", "pids.limit"} {
		assert.Empty(t, a.reported().Of(free.Path).Named("container."+metric), "there is no limit")
	}
}

func TestAV1CgroupThatHoldsTwoTargetsSpeaksForNeither(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	first, second, alone := top.Child("first.service"), top.Child("second.service"), top.Child("alone.service")
	dir, v1 := first.Control("pids")
	if !v1 {
		t.Skip("this machine has no v1 hierarchies; `make test-kernels` has")
	}
	// The second has a name of its own in the hierarchy that defines it, and shares the first's here.
	second.Joins = []string{dir}
	if _, err := os.Stat(top.Dir + "/cpuacct.stat"); err == nil {
		second = top.Child("system.slice").Child("second.service")
		second.Joins = []string{dir}
	}
	alone.Control("pids")
	for _, c := range []*testbed.Cgroup{first, second, alone} {
		c.Start(workload, "wait").Waiting()
	}
	a := startPipelines(t, "metrics", top)
	assert.NotEmpty(t, a.next(alone).Named("container.pids.count"))
	for _, c := range []*testbed.Cgroup{first, second} {
		assert.NotEmpty(t, a.reported().Of(c.Path).Named("container.cpu.time"))
		assert.Empty(t, a.reported().Of(c.Path).Named("container.pids.count"))
	}
}

func TestACgroupMadeAgainEndsItsSeriesAndStartsNewOnes(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	a := startPipelines(t, "profiles metrics", top)
	c := top.Child("again.service")
	p := c.Start(workload, "alpha", "500", "wait").Waiting()
	old := a.next(c).Named("container.cpu.time", "user").Last()
	p.Kill()
	c.Remove()
	c = top.Child("again.service")
	c.Start("sleep", "600")
	fresh := a.next(c).Named("container.cpu.time", "user").Last()

	assert.True(t, fresh.Start.After(old.Time) && fresh.Value < old.Value, "%+v after %+v", fresh, old)
	assert.Len(t, a.reported().Of(c.Path).Named("container.cpu.time", "user").Where(func(p testbed.Point) bool { return p.Ended }), 1)
	delete(old.Labels, "cpu.mode")
	assert.Subset(t, a.delivered().Of(c.Path)[0].Labels, old.Labels, "profiles and metrics have one resource")
}

func TestTheTopProcessesAreReportedSinglyAndTheRestSummed(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	c := top.Child("many.service")
	busy := c.Start("taskset", "1", workload, "wait", "alpha", "600000").Waiting().Resume()
	large := c.Start(workload, "touch", "20000", "wait").Waiting()
	var rest float64
	for range 3 {
		kib, _ := kernelSays("/proc/"+strconv.Itoa(c.Start(workload, "touch", "2000", "wait").Waiting().PID)+"/status", `^VmRSS:\s+`)
		rest += kib * 1024
	}
	a := startPipelines(t, "metrics", top, configured(t, "processes: {enabled: true, limit: 2}"))
	of := func(pid string) testbed.Points {
		return a.reported().Where(func(p testbed.Point) bool { return p.Labels["process.pid"] == pid })
	}
	testbed.WaitFor(t, "a ranking by recent use", func() bool {
		last := of(strconv.Itoa(large.PID)).Named("process.cpu.utilization").Last()
		return last.Name != "" && !last.Ended && of("").Named("process.memory.usage").Last().Time.Equal(last.Time)
	})

	kib, _ := kernelSays("/proc/"+strconv.Itoa(large.PID)+"/status", `^VmRSS:\s+`)
	memory := of(strconv.Itoa(large.PID)).Named("process.memory.usage").Last()
	assert.InEpsilon(t, kib*1024, memory.Value, 0.02)
	assert.Equal(t, []string{"workload", "many"}, []string{memory.Labels["process.executable.name"], memory.Labels["service.name"]})
	remainder := of("").Named("process.memory.usage").Last()
	assert.InEpsilon(t, rest, remainder.Value, 0.05)
	assert.NotEqual(t, remainder.Labels["service.instance.id"], memory.Labels["service.instance.id"])

	times := of(strconv.Itoa(busy.PID)).Named("process.cpu.time", "user")
	before, after := times[len(times)-2], times.Last()
	share := (after.Value - before.Value) / after.Time.Sub(before.Time).Seconds() // of its one CPU
	assert.InEpsilon(t, min(share, 1), of(strconv.Itoa(busy.PID)).Named("process.cpu.utilization", "user").Where(func(p testbed.Point) bool { return p.Time.Equal(after.Time) }).Last().Value, 0.02)

	busy.Kill()
	testbed.WaitFor(t, "its series to end", func() bool { return of(strconv.Itoa(busy.PID)).Named("process.cpu.time").Last().Ended })
}

func TestAProcessWhoseMainThreadHasEndedStillHasMemoryAndCPUTime(t *testing.T) {
	top := testbed.NewCgroup(t)
	p := top.Start(testbed.CWorkload(t, "hot_loop"), "leave", "wait", "spin", "300", "wait").Waiting()
	testbed.WaitFor(t, "the main thread to end", func() bool {
		_, hasMemory := kernelSays("/proc/"+strconv.Itoa(p.PID)+"/status", `^VmRSS:\s+`)
		return !hasMemory
	})
	a := startPipelines(t, "metrics", top, configured(t, "processes: {enabled: true}"))
	testbed.WaitFor(t, "its memory", func() bool { return a.reported().Named("process.memory.usage", "hot_loop").Last().Value > 0 })
	p.Resume().Waiting()
	used := a.cpuOf("hot_loop").Value
	assert.Greater(t, used, 0.1)
	assert.InDelta(t, userSeconds(t, p.PID), used, 0.015)
}
