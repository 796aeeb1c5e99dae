//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

func TestEachBusyCgroupAddsUpToItsCPUTimeUnderItsOwnFunctions(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	const containerID = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	before := top.Child("alpha.service")
	waiting := before.Start(workload, "wait", "alpha", "3000").Waiting()
	spent := before.CPUTime()

	a := startAgent(t, top, func(c *Config) { c.Attributes = map[string]string{"deployment.environment.name": "test"} })
	container, plain := top.Child("docker-"+containerID+".scope"), top.Child("batch")
	processes := []*testbed.Process{waiting.Resume(), container.Child("inner").Start(workload, "beta", "2500"), plain.Start(workload, "gamma", "2000")}
	for _, p := range processes {
		p.Wait()
	}
	samples := a.finish()

	for i, c := range []struct {
		cgroup            *testbed.Cgroup
		cpu               time.Duration
		function, service string
	}{
		{before, before.CPUTime() - spent, "main.alpha", "alpha"},
		{container, container.CPUTime(), "main.beta", containerID[:12]},
		{plain, plain.CPUTime(), "main.gamma", "batch"},
	} {
		own := samples.Of(c.cgroup.Path)
		t.Logf("%s: profile %v, cpu.stat %v", c.service, own.CPU(), c.cpu)
		c.cgroup.AssertSampled(c.cpu, own.CPU(), 0.05)
		assertMostlyIn(t, own, c.function)
		assert.Equal(t, own.In(c.function).CPU(), samples.In(c.function).CPU(), "no other target has %s", c.function)

		hot := own.In(c.function)[0]
		assert.Subset(t, hot.Functions, []string{"main.descend", "main.main", "runtime.main"})
		assert.Subset(t, hot.Labels, map[string]string{
			"service.name": c.service, "deployment.environment.name": "test",
			"process.executable.name": "workload", "thread.name": "workload", "process.pid": strconv.Itoa(processes[i].PID),
		})
		assert.NotEmpty(t, hot.Labels["host.name"])
		assert.Equal(t, own.CPU(), samples.With("service.instance.id", hot.Labels["service.instance.id"]).CPU())
	}
	assert.Equal(t, containerID, samples.Of(container.Path)[0].Labels["container.id"])
	assert.Equal(t, samples.CPU(), time.Duration(a.count("samples_delivered")*a.reporter.Samplers[0].UsualPeriod()))
	assert.Zero(t, a.count("samples_lost"))
}

// watchOpens returns a function that reports whether the file has been opened since.
func watchOpens(t *testing.T, file string) func() bool {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	_, err = unix.InotifyAddWatch(fd, file, unix.IN_OPEN)
	require.NoError(t, err)
	return func() bool {
		n, _ := unix.Read(fd, make([]byte, 4096))
		return n > 0
	}
}

func TestAnExcludedCgroupIsAbsentAndItsBinaryIsNeverOpened(t *testing.T) {
	top := testbed.NewCgroup(t)
	secret, public := top.Child("secret"), top.Child("public")
	elsewhere := testbed.NewCgroup(t)
	secretBinary, publicBinary := testbed.GoWorkload(t), testbed.GoWorkload(t)
	processes := []*testbed.Process{
		secret.Start(secretBinary, "wait", "alpha", "300").Waiting(),
		public.Start(publicBinary, "wait", "beta", "300").Waiting(),
		elsewhere.Start(secretBinary, "wait", "alpha", "300").Waiting(),
		secret.Start(secretBinary, "wait", "alpha", "300").Waiting(),
	}
	secretOpened, publicOpened := watchOpens(t, secretBinary), watchOpens(t, publicBinary)

	a := startAgent(t, top, func(c *Config) { c.Cgroups.Exclude = []string{top.Path + "/sec*"} })
	moved := secret.Child("new.service").Dir + "/cgroup.procs"
	require.NoError(t, os.WriteFile(moved, []byte(strconv.Itoa(processes[3].PID)), 0))
	for _, p := range processes {
		p.Resume().Wait()
	}
	samples := a.finish()

	assert.Equal(t, samples.CPU(), samples.Of(public.Path).CPU())
	assertMostlyIn(t, samples, "main.beta")
	assert.False(t, secretOpened())
	assert.True(t, publicOpened(), "the watch must be able to see the agent")
}

func TestCgroupsThatLive20msAreAttributedAndLeaveNothingBehind(t *testing.T) {
	top, workload, count := testbed.NewCgroup(t), testbed.GoWorkload(t), 600
	if testbed.InGuest() {
		count = 40
	}
	a := startAgent(t, top)
	fds, goroutines := descriptors(t), runtime.NumGoroutine()

	spent := map[string]time.Duration{}
	for i := range count {
		c := top.Child(fmt.Sprintf("job-%d.scope", i))
		c.Run(workload, "alpha", "18")
		spent[c.Path] = c.CPUTime()
		c.Remove()
	}
	testbed.WaitFor(t, "descriptors, goroutines and targets to go", func() bool {
		return descriptors(t) <= fds && runtime.NumGoroutine() <= goroutines && len(a.pool.Status()) == 0
	})

	profiled := map[string]time.Duration{}
	for _, s := range a.finish() {
		profiled[s.Labels["cgroup.path"]] += s.CPU
	}
	var attributed, total time.Duration
	for path, cpu := range spent {
		// One cgroup's excess must not make up for another's lack.
		attributed, total = attributed+min(profiled[path], cpu), total+cpu
	}
	t.Logf("%.1f%% of %v attributed", 100*attributed.Seconds()/total.Seconds(), total)
	assert.Greater(t, attributed.Seconds()/total.Seconds(), 0.9)
	assert.Len(t, profiled, count)
	assert.Zero(t, a.count("files_unreadable"))
}

func TestIdleTargetsCostNoDescriptorAndNoGoroutine(t *testing.T) {
	top, count := testbed.NewCgroup(t), 1000
	if testbed.InGuest() {
		count = 50
	}
	cost := func(targets int) (fds, goroutines int) {
		fds, goroutines = descriptors(t), runtime.NumGoroutine()
		a := startAgent(t, top)
		defer a.finish()
		testbed.WaitFor(t, "an interval", func() bool { return a.count("memory_used") > 0 })
		require.Len(t, a.pool.Status(), targets)
		require.EqualValues(t, targets, a.count("targets"))
		return descriptors(t) - fds, runtime.NumGoroutine() - goroutines
	}
	fdsForNone, goroutinesForNone := cost(0)
	for i := range count {
		top.Child(fmt.Sprintf("idle-%d.service", i)).Start("sh", "-c", "echo waiting; read line").Waiting()
	}
	top.Child("empty.service")
	fds, goroutines := cost(count)
	assert.Equal(t, fdsForNone, fds)
	assert.InDelta(t, goroutinesForNone, goroutines, 2)
}

func TestShutdownDeliversTheLastIntervalAndReleasesEverything(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	fds := descriptors(t)
	a := startAgent(t, top, func(c *Config) { c.CollectionInterval = time.Hour })
	top.Run(workload, "alpha", "500")
	require.Empty(t, a.delivered())
	assertMostlyIn(t, a.finish(), "main.alpha")
	assert.Equal(t, fds, descriptors(t))
}

func TestTwoAgentsRunSideBySideAndAgreeOnInstanceIDs(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	first, second := startAgent(t, top), startAgent(t, top)
	top.Run(workload, "alpha", "1000")
	a, b := first.finish(), second.finish()
	assertMostlyIn(t, a, "main.alpha")
	assertMostlyIn(t, b, "main.alpha")
	assert.Equal(t, a[0].Labels["service.instance.id"], b[0].Labels["service.instance.id"])
}

func TestAFailedExportIsCountedAndTheNextIntervalIsNormal(t *testing.T) {
	top := testbed.NewCgroup(t)
	top.Start(testbed.GoWorkload(t), "wait", "alpha", "600000").Waiting().Resume()
	a := startAgent(t, top)
	refusal := errors.New("the backend refuses")
	a.setExport(func(context.Context) error { return refusal })
	testbed.WaitFor(t, "a counted loss", func() bool { return a.count("samples_lost", "export_failed") > 0 })
	status := a.pool.Status()[0]
	assert.Equal(t, top.Path, status.Labels["cgroup.path"])
	assert.ErrorIs(t, status.LastError, refusal)
	assert.Zero(t, status.LastProfile)

	a.setExport(nil)
	testbed.WaitFor(t, "a delivery", func() bool { return a.count("samples_delivered") > 0 })
	status = a.pool.Status()[0]
	assert.NoError(t, status.LastError)
	assert.WithinRange(t, status.LastProfile, a.started, time.Now())
	assertMostlyIn(t, a.delivered(), "main.alpha")
}

func TestABackendThatNeverAnswersDoesNotHoldUpShutdown(t *testing.T) {
	top := testbed.NewCgroup(t)
	top.Start(testbed.GoWorkload(t), "alpha", "600000")
	a := startAgent(t, top)
	blocked := make(chan struct{}, 2)
	a.setExport(func(ctx context.Context) error {
		blocked <- struct{}{}
		<-ctx.Done()
		assert.ErrorIs(t, ctx.Err(), context.Canceled, "shutdown does not wait for an export to time out")
		return ctx.Err()
	})
	<-blocked
	assert.Empty(t, a.finish())
	assert.Positive(t, a.count("samples_lost", "export_failed"))
}

func TestNamesThatAreNotUTF8CostOnlyThoseNames(t *testing.T) {
	top := testbed.NewCgroup(t)
	binary := t.TempDir() + "/bad\xffname"
	testbed.Copy(t, testbed.CWorkload(t, "hot_loop"), binary)
	a := startAgent(t, top)
	cut := strings.Repeat("x", 14) + "é" // the kernel keeps 15 bytes
	top.Child("caf\xe9.service").Run(binary, "name", "a-long-name-here", "spin", "100", "name", "ab", "spin", "100", "name", cut, "spin", "100")
	top.Child("caf\xe8.service").Run(binary, "spin", "100")
	samples := a.finish().In("hot_loop")

	seen := map[string]map[string]bool{}
	for _, s := range samples {
		for key, value := range s.Labels {
			if seen[key] == nil {
				seen[key] = map[string]bool{}
			}
			seen[key][value] = true
		}
	}
	assert.Equal(t, map[string]bool{"a-long-name-her": true, "ab": true, cut[:14] + "\uFFFD": true, "bad\uFFFDname": true}, seen["thread.name"])
	assert.Equal(t, map[string]bool{"bad\uFFFDname": true}, seen["process.executable.name"])
	assert.Equal(t, map[string]bool{"caf\uFFFD": true}, seen["service.name"])
	assert.Len(t, seen["service.instance.id"], 2)
}

func TestEveryTimeIsWallTimeWithinTheRunAcrossAnIdleInterval(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	a := startPipelines(t, "profiles metrics", top, configured(t, "{processes: {enabled: true}, counters: {events: [faults]}}"))
	c := top.Child("job")
	p := c.Start(workload, "alpha", "100", "wait", "beta", "100", "wait").Waiting()
	testbed.WaitFor(t, "the first profile", func() bool { return len(a.delivered().In("main.alpha")) > 0 })
	for _, name := range []string{"perf.event.count", "container.cpu.time"} {
		testbed.WaitFor(t, name, func() bool { return len(a.reported().Of(c.Path).Named(name)) > 0 })
	}
	a.next(c)
	resumed := time.Now()
	p.Resume().Waiting()
	a.cpuOf("workload")
	samples := a.finish().In("main.beta")

	require.NotEmpty(t, samples)
	for _, s := range samples {
		assert.WithinRange(t, s.Start, a.delivered().In("main.alpha")[0].End, s.End)
		assert.WithinRange(t, s.End, resumed, time.Now())
	}
	// The kernel rounds a process's start down to a tick.
	earliest, started := a.started.Add(-20*time.Millisecond), map[string]bool{}
	for _, p := range a.reported().Of(c.Path).Where(func(p testbed.Point) bool { return p.Monotonic && !p.Ended }) {
		assert.WithinRange(t, p.Start, earliest, p.Time, p.Name)
		started[p.Name] = true
	}
	assert.Subset(t, started, map[string]bool{"container.cpu.time": true, "perf.event.count": true, "process.cpu.time": true})
}

func poseAsAKernelThatCouldDeadlock(t *testing.T) {
	kernel := bpf.DetectKernel()
	kernel.ReadsUserMemory = false
	detectKernel = func() bpf.Kernel { return kernel }
	t.Cleanup(func() { detectKernel = bpf.DetectKernel })
}

func TestAKernelThatCouldDeadlockGetsSafeModeUnasked(t *testing.T) {
	testbed.NeedSafeMode(t)
	top, labeller := testbed.NewCgroup(t), testbed.Labeller(t)
	testbed.Run(t, debianPython, "--version")
	poseAsAKernelThatCouldDeadlock(t)
	a := startAgent(t, top)
	top.Child("go").Start(labeller, "1000000").Waiting().Resume()
	top.Child("python").Start(debianPython, "-c", "while True: pass")
	testbed.WaitFor(t, "both runtimes to say why they are not read", func() bool {
		told := 0
		for _, s := range a.pool.Status() {
			if slices.ContainsFunc(s.Runtimes, func(n language.Note) bool { return strings.Contains(n.Lack, "deadlock") }) {
				told++
			}
		}
		return told == 2 && len(a.delivered().In("main.split")) > 0
	})
	samples := a.finish()
	assert.Len(t, samples.With("tenant", ""), len(samples))
	assert.Zero(t, a.count("stacks", "incomplete"), "no stack was copied")
}

func TestInSafeModeOnlyStacksThatReachTheirEntryPointAreComplete(t *testing.T) {
	testbed.NeedSafeMode(t)
	top, workload, noFramePointers := testbed.NewCgroup(t), testbed.GoWorkload(t), testbed.Stacks(t, "gcc")
	poseAsAKernelThatCouldDeadlock(t)
	a := startAgent(t, top)
	broken, whole := top.Child("broken.service"), top.Child("whole.service")
	broken.Run(noFramePointers, "leaf", "300")
	whole.Run(workload, "alpha", "300")
	samples := a.finish()

	assert.Equal(t, 1.0, samples.Of(broken.Path).In("leaf").Share("[incomplete]"))
	assert.Greater(t, samples.Of(whole.Path).In("main.alpha").Share("runtime.goexit"), 0.99)
	assert.Empty(t, samples.In("runtime.goexit").In("[incomplete]"))
	var page status.Report
	a.describe(&page)
	require.Len(t, page.Targets, 2)
	assert.Less(t, *page.Targets[0].CompleteStacks, 1-leastShare(0.95))
	assert.Greater(t, *page.Targets[1].CompleteStacks, leastShare(0.9))
}
