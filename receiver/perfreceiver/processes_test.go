//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// Without PIE every program has the same addresses, so a stale mapping would give a wrong name.
const sameAddresses = "-no-pie"

func TestNothingCarriesOverAnExec(t *testing.T) {
	top := testbed.NewCgroup(t)
	first, second := testbed.CWorkload(t, "before", sameAddresses), testbed.CWorkload(t, "after", sameAddresses)
	early := top.Start(first, "wait", "spin", "200", "exec", second, "spin", "200").Waiting()
	a := startAgent(t, top)
	early.Resume().Wait()
	top.Run(first, "spin", "200", "exec", second, "spin", "200")
	samples := a.finish()
	for _, name := range []string{"before", "after"} {
		assert.InDelta(t, 0.5, samples.Share(name), 0.1)
		assert.Equal(t, samples.In(name).CPU(), samples.In(name).With("process.executable.name", name).CPU())
	}
}

func TestNothingCarriesOverToANewProcessWithTheSamePID(t *testing.T) {
	top := testbed.NewCgroup(t)
	first, second := testbed.CWorkload(t, "before", sameAddresses), testbed.CWorkload(t, "after", sameAddresses)
	a := startAgent(t, top)
	pid := strconv.Itoa(top.Child("one").Run(first, "spin", "200"))
	top.Child("two").Run(second, "pid", pid, "spin", "200")
	samples := a.finish().With("process.pid", pid)

	assertMostlyIn(t, samples.Of(top.Path+"/one"), "before")
	assertMostlyIn(t, samples.Of(top.Path+"/two"), "after")
	assert.Empty(t, samples.Of(top.Path+"/two").In("before"))
}

// cpuOf waits until a program's process has been read after now, and returns that point of its user time.
func (a *agent) cpuOf(program string) (point testbed.Point) {
	a.t.Helper()
	// One that has a later time may have been read earlier.
	for range 2 {
		now := time.Now()
		testbed.WaitFor(a.t, "the CPU time of "+program, func() bool {
			point = a.reported().Named("process.cpu.time", "user", program).Last()
			return point.Time.After(now) && !point.Ended
		})
	}
	return point
}

// userSeconds is the kernel's account of a process whose name has no space.
func userSeconds(t *testing.T, pid int) float64 {
	ticks, found := kernelSays("/proc/"+strconv.Itoa(pid)+"/stat", `^(?:\S+ ){13}`)
	require.True(t, found)
	return ticks / 100
}

func TestNoCPUTimeCarriesOverAnExecOrToANewProcessWithTheSamePID(t *testing.T) {
	top := testbed.NewCgroup(t)
	first, second, third := testbed.CWorkload(t, "before"), testbed.CWorkload(t, "after"), testbed.CWorkload(t, "namesake")
	p := top.Child("one").Start(first, "spin", "300", "wait", "exec", second, "wait", "spin", "100", "wait").Waiting()
	a := startPipelines(t, "metrics", top, configured(t, "processes: {enabled: true}"))
	old := a.cpuOf("before")
	assert.InDelta(t, userSeconds(t, p.PID), old.Value, 0.015)

	p.Resume().Waiting()
	fresh, atExec := a.cpuOf("after"), userSeconds(t, p.PID)
	assert.InDelta(t, 0, fresh.Value, 0.015)
	assert.True(t, fresh.Start.After(old.Time), "%+v after %+v", fresh, old)
	assert.True(t, a.reported().Named("process.cpu.time", "before").Last().Ended)
	p.Resume().Waiting()
	later := a.cpuOf("after")
	assert.InDelta(t, userSeconds(t, p.PID)-atExec, later.Value, 0.025)
	assert.Equal(t, fresh.Start, later.Start)

	p.Kill()
	two, pid := top.Child("two"), strconv.Itoa(p.PID)
	two.Start(third, "pid", pid, "spin", "100", "wait").Waiting()
	a.cpuOf("namesake")
	reused := a.reported().Of(two.Path).Named("process.cpu.time", "user", pid).Last()
	assert.InDelta(t, userSeconds(t, p.PID), reused.Value, 0.015)
	assert.True(t, reused.Start.After(fresh.Time), "%+v after %+v", reused, fresh)
	assert.NotEqual(t, later.Labels["service.instance.id"], reused.Labels["service.instance.id"])
}

func TestAForkOfAProcessThatWasThereFirstHasNames(t *testing.T) {
	top := testbed.NewCgroup(t)
	parent := top.Start(testbed.CWorkload(t, "hot_loop"), "wait", "fork", "spin", "200").Waiting()
	a := startAgent(t, top)
	parent.Resume().Wait()
	assertMostlyIn(t, a.finish(), "hot_loop")
}

func TestAWorkerKeepsItsNamesAfterTheMainThreadExits(t *testing.T) {
	top := testbed.NewCgroup(t)
	early := top.Child("early").Start(testbed.CWorkload(t, "early_loop"), "leave", "wait", "spin", "300").Waiting()
	late := testbed.CWorkload(t, "late_loop")
	a := startAgent(t, top)
	early.Resume().Wait()
	top.Child("late").Run(late, "leave", "spin", "2500") // well past the time that an ended process is kept
	samples := a.finish()

	assertMostlyIn(t, samples.Of(top.Path+"/early"), "early_loop")
	assert.Greater(t, samples.Of(top.Path+"/late").Share("late_loop"), 0.98)
}

// mappedFiles counts this process's mappings that have an inode, which rings do too.
func mappedFiles(t *testing.T) int {
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return len(regexp.MustCompile(`(?m)^(\S+ ){4}[1-9]`).FindAll(maps, -1))
}

func TestDistinctBinariesComeAndGoAndLeaveNothingBehind(t *testing.T) {
	top, dir := testbed.NewCgroup(t), t.TempDir()
	program, err := os.ReadFile(testbed.CWorkload(t, "loop_0000"))
	require.NoError(t, err)
	a := startAgent(t, top)
	fds, mappings := descriptors(t), mappedFiles(t)

	const count = 2000
	for i := range count {
		name := fmt.Sprintf("loop_%04d", i)
		// A deleted file's inode number is soon used again, here under the same path.
		path := filepath.Join(dir, "program")
		require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(program, []byte("loop_0000"), []byte(name)), 0o755))
		top.Run(path, "name", name, "spin", "3")
		require.NoError(t, os.Remove(path))
	}
	testbed.WaitFor(t, "the files to be closed", func() bool { return descriptors(t) <= fds })
	assert.LessOrEqual(t, mappedFiles(t), mappings)
	// The table has the machine's other processes too. Each of these that it kept would take over 320 bytes.
	testbed.WaitFor(t, "the processes to be forgotten", func() bool { return a.count("memory_used", "processes") < count*256 })

	named := map[string]bool{}
	for _, s := range a.finish().In("loop_*") {
		require.Contains(t, s.Functions, s.Labels["thread.name"], "a name of another binary")
		named[s.Labels["thread.name"]] = true
	}
	t.Logf("%d of %d binaries were opened in the 3 ms that they ran", len(named), count)
	assert.NotEmpty(t, named)
}
