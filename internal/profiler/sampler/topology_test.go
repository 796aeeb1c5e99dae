//go:build linux && (amd64 || arm64)

package sampler

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// sampledOn runs a program on each CPU within one interval, and returns those on which it was sampled.
func (p *Pool) sampledOn(t *testing.T, c *testbed.Cgroup, workload string, cpus []int) (sampled []int) {
	pids := map[int]int{}
	for _, cpu := range cpus {
		pids[cpu] = c.Run("taskset", fmt.Sprintf("%x", 1<<cpu), workload, "alpha", "100")
	}
	interval := p.Collect()
	require.NoError(t, interval.Err)
	for _, cpu := range cpus {
		// Under its earlier name, the process could still be on any CPU.
		if slices.ContainsFunc(interval.Table.Tasks.Items, func(task aggregate.Task) bool {
			return int(task.PID) == pids[cpu] && unix.ByteSliceToString(task.ThreadName[:]) == "workload"
		}) {
			sampled = append(sampled, cpu)
		}
	}
	return sampled
}

func TestACPUThatIsListedLaterIsSampledFromTheNextInterval(t *testing.T) {
	top, workload, root := testbed.NewCgroup(t), testbed.GoWorkload(t), t.TempDir()
	if runtime.NumCPU() < 2 {
		testbed.Lacks(t, "two CPUs")
	}
	online, both := root+"/sys/devices/system/cpu/online", []int{0, 1}
	require.NoError(t, os.MkdirAll(filepath.Dir(online), 0o755))
	require.NoError(t, os.WriteFile(online, []byte("1\n"), 0o600))
	p := start(t, top, func(o *Options) { o.Root = root })
	assert.Equal(t, []int{1}, p.sampledOn(t, top, workload, both))
	require.NoError(t, os.WriteFile(online, []byte("0-1\n"), 0o600))
	p.Collect()
	assert.Equal(t, both, p.sampledOn(t, top, workload, both))
}

func TestEveryOnlineCPUOfASparseListIsSampledWithinOneInterval(t *testing.T) {
	testbed.NeedGuest(t)
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	all, err := perf.OnlineCPUs("/")
	require.NoError(t, err)
	holes := []int{1}
	if len(all) == 10 { // the sparse guest, which is left with 0-3,6,8-9
		holes = []int{4, 5, 7}
	}
	setOnline := func(state string) {
		for _, cpu := range holes {
			require.NoError(t, os.WriteFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/online", cpu), []byte(state), 0))
		}
	}
	t.Cleanup(func() { setOnline("1") })
	setOnline("0")
	p := start(t, top)
	rest := slices.DeleteFunc(slices.Clone(all), func(cpu int) bool { return slices.Contains(holes, cpu) })
	assert.Equal(t, rest, p.sampledOn(t, top, workload, rest))

	// First CPUs that were never seen, then ones that go and come back within an interval.
	for _, states := range [][]string{{"1"}, {"0", "1"}} {
		for _, state := range states {
			setOnline(state)
		}
		require.NoError(t, p.Collect().Err)
		assert.Equal(t, all, p.sampledOn(t, top, workload, all), states)
	}
}
