//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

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

func TestDistinctBinariesComeAndGoAndLeaveNothingBehind(t *testing.T) {
	top, dir := testbed.NewCgroup(t), t.TempDir()
	program, err := os.ReadFile(testbed.CWorkload(t, "loop_0000"))
	require.NoError(t, err)
	a := startAgent(t, top)
	fds := descriptors(t)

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
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	assert.NotContains(t, string(maps), dir)

	named := map[string]bool{}
	for _, s := range a.finish().In("loop_*") {
		require.Contains(t, s.Functions, s.Labels["thread.name"], "a name of another binary")
		named[s.Labels["thread.name"]] = true
	}
	t.Logf("%d of %d binaries were opened in the 3 ms that they ran", len(named), count)
	assert.NotEmpty(t, named)
}
