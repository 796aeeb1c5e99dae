//go:build linux && (amd64 || arm64)

package bpf

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

func TestEachOOMKillIsReportedOnceAndNoOtherKillIs(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	c := top.Child("hog")
	dir, v1 := c.LimitMemory("32M")
	mounts, err := cgroup.FindMounts("/")
	require.NoError(t, err)
	var st unix.Stat_t
	require.NoError(t, unix.Stat(c.Dir, &st))
	own := mounts.Hierarchies[slices.IndexFunc(mounts.Hierarchies, func(h cgroup.Hierarchy) bool { return !mounts.IsV1() || h == mounts.Controllers["cpuacct"] })]
	id := cgroup.NewID(own.Number, st.Ino)

	program, err := Load(Options{Mounts: mounts})
	require.NoError(t, err)
	defer program.Close()
	require.NoError(t, program.Population.Resume(func(bool) bool { return true }))
	exits, err := WatchExits(mounts, program.Population)
	require.NoError(t, err)
	defer exits.Close()
	killsUntilEmpty := func() (kills int) {
		testbed.WaitFor(t, "the cgroup to empty", func() bool {
			reports := exits.Read()
			for _, victim := range reports.OOMKills {
				if slices.Contains(victim, id) {
					kills++
				}
			}
			return slices.Contains(reports.Emptied, Emptied{ID: id, IsLeaf: true})
		})
		return kills
	}

	c.Start(workload, "wait").Waiting().Kill()
	assert.Equal(t, 0, killsUntilEmpty())
	c.Start(workload, "touch", "50000").WaitKilled()
	assert.Equal(t, 1, killsUntilEmpty())
	if !v1 {
		require.NoError(t, os.WriteFile(dir+"/memory.oom.group", []byte("1"), 0))
		bystander := c.Start(workload, "wait").Waiting()
		c.Start(workload, "touch", "50000").WaitKilled()
		bystander.WaitKilled()
		assert.Equal(t, 2, killsUntilEmpty(), "one for each process of the group")
	}
}
