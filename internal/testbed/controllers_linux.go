package testbed

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// Control puts the processes that are started later under a controller, named
// as on v1. It returns the directory of its files, and whether that is a v1 cgroup.
func (c *Cgroup) Control(controller string) (dir string, v1 bool) {
	c.t.Helper()
	mounts, err := cgroup.FindMounts("/")
	require.NoError(c.t, err)
	h, onV1 := mounts.Controllers[controller]
	if !onV1 {
		name := strings.NewReplacer("blkio", "io", "cpuacct", "cpu").Replace(controller)
		if os.WriteFile(filepath.Dir(c.Dir)+"/cgroup.subtree_control", []byte("+"+name), 0) != nil {
			Lacks(c.t, "the "+name+" controller")
		}
		return c.Dir, false
	}
	// Below the test's own cgroup, so that the workload stays within that one's limits.
	dir = filepath.Join(h.Dir, ownV1Cgroup(c, controller))
	for segment := range strings.SplitSeq(c.Path[1:], "/") {
		if dir = filepath.Join(dir, segment); os.Mkdir(dir, 0o755) == nil {
			c.t.Cleanup((&Cgroup{Dir: dir, t: c.t}).Remove)
			// Before Linux 5.11, a memory limit reaches the cgroups below only with this. Other controllers lack it.
			_ = os.WriteFile(dir+"/memory.use_hierarchy", []byte("1"), 0)
		}
	}
	c.Joins = append(c.Joins, dir)
	return dir, true
}

// LimitMemory gives the processes that are started later a hard limit, with no swap.
func (c *Cgroup) LimitMemory(limit string) (dir string, v1 bool) {
	c.t.Helper()
	dir, v1 = c.Control("memory")
	file, noSwap := "/memory.max", "/memory.swap.max"
	if v1 {
		file, noSwap = "/memory.limit_in_bytes", "/memory.swappiness"
	}
	require.NoError(c.t, os.WriteFile(dir+file, []byte(limit), 0))
	_ = os.WriteFile(dir+noSwap, []byte("0"), 0) // a kernel without swap has no such file
	return dir, v1
}

// LimitCPU gives the processes that are started later a quota, in microseconds of each 100 ms.
func (c *Cgroup) LimitCPU(quota string) (dir string) {
	c.t.Helper()
	dir, v1 := c.Control("cpu")
	file := "/cpu.max"
	if v1 {
		file = "/cpu.cfs_quota_us"
	}
	require.NoError(c.t, os.WriteFile(dir+file, []byte(quota), 0))
	return dir
}

// RemoveAll removes the cgroup with the v1 cgroups that it joins, as a container runtime does.
func (c *Cgroup) RemoveAll() {
	for _, dir := range append(slices.Clone(c.Joins), c.Dir) {
		(&Cgroup{Dir: dir, t: c.t}).Remove()
	}
}

// WaitKilled returns once the workload has been ended by SIGKILL.
func (p *Process) WaitKilled() {
	p.t.Helper()
	require.EqualError(p.t, p.cmd.Wait(), "signal: killed")
}

func ownV1Cgroup(c *Cgroup, controller string) string {
	membership, err := os.ReadFile("/proc/self/cgroup")
	require.NoError(c.t, err)
	for line := range strings.Lines(string(membership)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); slices.Contains(strings.Split(fields[1], ","), controller) {
			return path.Clean(fields[2])
		}
	}
	return "/"
}
