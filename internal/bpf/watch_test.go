//go:build linux && (amd64 || arm64)

package bpf

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// watched tells what happens below one cgroup, in lines such as "emptied a".
type watched struct {
	*Watch
	t     *testing.T
	names map[cgroup.ID]string
}

func watchBelow(t *testing.T, top *testbed.Cgroup, fentry bool) *watched {
	mounts, err := cgroup.FindMounts("/")
	require.NoError(t, err)
	var st unix.Stat_t
	require.NoError(t, unix.Stat(top.Dir, &st))
	i := slices.IndexFunc(mounts.Hierarchies, func(h cgroup.Hierarchy) bool { return strings.HasPrefix(top.Dir, h.Dir+"/") })
	w, err := StartWatch(WatchOptions{Mounts: mounts, OOMKills: true, Fentry: fentry})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	if w.Tracepoint != nil {
		require.NoError(t, w.Tracepoint.Attach())
	}
	return &watched{w, t, map[cgroup.ID]string{cgroup.NewID(mounts.Hierarchies[i].Number, st.Ino): "top"}}
}

// until returns the lines since the last call, once one of them has come.
func (w *watched) until(last string) (lines []string) {
	w.t.Helper()
	verbs := map[EventKind]string{EventCreated: "created", EventRemoved: "removed", EventPopulated: "populated", EventEmptied: "emptied", EventOOMKill: "killed in"}
	testbed.WaitFor(w.t, last, func() bool {
		for event := range w.Events() {
			if event.Kind == EventTooDeep {
				continue
			}
			if w.names[event.Cgroup.Parent] != "" {
				w.names[event.Cgroup.ID] = event.Cgroup.Name
			}
			for _, id := range append(event.Victim, event.Cgroup.ID) {
				if w.names[id] != "" {
					lines = append(lines, verbs[event.Kind]+" "+w.names[id])
				}
			}
		}
		return slices.Contains(lines, last)
	})
	return lines
}

func TestEachChangeOfPopulationIsReportedAndNothingElseIs(t *testing.T) {
	for name, fentry := range map[string]bool{"fentry": true, "tracepoint": false} {
		t.Run(name, func(t *testing.T) {
			if fentry {
				testbed.NeedFentry(t)
			}
			top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
			w := watchBelow(t, top, fentry)
			require.Equal(t, fentry, w.Tracepoint == nil)
			a, b := top.Child("a"), top.Child("b")
			p := a.Start(workload, "wait").Waiting()
			assert.Equal(t, []string{"created a", "created b", "populated a", "populated top"}, w.until("populated top"))

			// A removal and a freeze each call one of the two functions that are hooked.
			a.Run("true")
			a.Child("c").Remove()
			if _, err := os.Stat(a.Dir + "/cgroup.freeze"); err == nil {
				require.NoError(t, os.WriteFile(a.Dir+"/cgroup.freeze", []byte("1"), 0))
				testbed.WaitFor(t, "the freeze", func() bool {
					events, _ := os.ReadFile(a.Dir + "/cgroup.events")
					return strings.Contains(string(events), "frozen 1")
				})
				require.NoError(t, os.WriteFile(a.Dir+"/cgroup.freeze", []byte("0"), 0))
			}
			require.NoError(t, os.WriteFile(b.Dir+"/cgroup.procs", []byte(strconv.Itoa(p.PID)), 0))
			assert.Equal(t, []string{"created c", "removed c", "populated b", "emptied a"}, w.until("emptied a"))

			// All its threads exit at once.
			p.Kill()
			assert.Equal(t, []string{"emptied b", "emptied top"}, w.until("emptied top"))
			b.Remove()
			assert.Equal(t, []string{"removed b"}, w.until("removed b"))
			assert.Zero(t, w.Lost())
		})
	}
}

func TestEachOOMKillIsReportedOnceAndNoOtherKillIs(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	w := watchBelow(t, top, true)
	c := top.Child("hog")
	dir, v1 := c.LimitMemory("32M")
	killsUntilEmpty := func() int { return strings.Count(fmt.Sprint(w.until("emptied hog")), "killed in hog") }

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
