//go:build linux && (amd64 || arm64)

package watch

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// below completes options so that the targets are those below top.
func below(t *testing.T, top *testbed.Cgroup, options Options) Options {
	mounts, err := cgroup.FindMounts("/")
	require.NoError(t, err)
	options.Root = "/"
	options.Discovery = target.NewDiscovery(mounts, target.Filter{Include: target.Globs{top.Path + "/**"}}, target.Host{}, 16<<20)
	return options
}

func start(t *testing.T, top *testbed.Cgroup, options Options) *Watcher {
	w, err := Start(below(t, top, options))
	require.NoError(t, err)
	t.Cleanup(w.Close)
	return w
}

// stalled runs a function while the watcher reads nothing.
func (w *Watcher) stalled(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fn()
}

func (w *Watcher) knows(c *testbed.Cgroup) bool {
	return slices.Contains(w.Discovery().Paths(), c.Path)
}

// changesOf takes the changes until a cgroup's target has emptied, and returns that target's.
func (w *Watcher) changesOf(t *testing.T, c *testbed.Cgroup) (changes []Change) {
	t.Helper()
	testbed.WaitFor(t, c.Path+" to empty", func() bool {
		changes = append(changes, slices.DeleteFunc(w.TakeChanges(), func(change Change) bool { return change.Target.Path() != c.Path })...)
		return len(changes) > 0 && !changes[len(changes)-1].Populated
	})
	return changes
}

// overflow makes and removes cgroups until the ring has no room for that, which takes a stalled watcher.
func (w *Watcher) overflow(t *testing.T, top *testbed.Cgroup) {
	for dir := top.Dir + "/" + strings.Repeat("x", 250); w.kernel.Lost()[bpf.EventCreated] == 0; {
		require.NoError(t, os.Mkdir(dir, 0o755))
		require.NoError(t, os.Remove(dir))
	}
}

func TestWithNoSamplerANewCgroupIsKnownWithoutAnyCall(t *testing.T) {
	top := testbed.NewCgroup(t)
	w := start(t, top, Options{})
	c := top.Child("new.service")
	testbed.WaitFor(t, "the cgroup", func() bool { return w.knows(c) })
	c.Remove()
	w.CatchUp()
	assert.False(t, w.knows(c))
}

func TestAChangeHasTheTimeOfATargetsFirstOrLastTask(t *testing.T) {
	top := testbed.NewCgroup(t)
	w := start(t, top, Options{Changes: true})
	c := top.Child("job.service")
	before := perf.Now()
	p := c.Start("sh", "-c", "echo waiting; exec sleep 600").Waiting()
	started := perf.Now()
	c.Child("part").Run("true")
	running := perf.Now()
	p.Kill()

	changes := w.changesOf(t, c)
	require.Len(t, changes, 2)
	assert.True(t, changes[0].Populated)
	assert.IsIncreasing(t, []uint64{before, changes[0].Time, started, running, changes[1].Time, perf.Now()})
}

func TestATargetThatChangesOftenKeepsItsFirstAndLastChanges(t *testing.T) {
	var log changeLog
	busy, quiet := &target.Target{}, &target.Target{}
	for at := range uint64(100_000) {
		require.True(t, log.add(Change{busy, at%2 == 0, at}))
	}
	require.True(t, log.add(Change{quiet, true, 5}))
	assert.Equal(t, []Change{{busy, true, 0}, {busy, false, 1}, {quiet, true, 5}, {busy, true, 99_998}, {busy, false, 99_999}}, log.take())
	assert.Empty(t, log.take())
}

func TestLostCgroupsAreCountedAndFoundAgainAndCostNoKill(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	removed := top.Child("removed.service")
	w := start(t, top, Options{Exits: true})
	var unseen *testbed.Cgroup
	w.stalled(func() {
		w.overflow(t, top)
		removed.Remove()
		unseen = top.Child("unseen.service")
		unseen.LimitMemory("32M")
		unseen.Start(workload, "touch", "50000").WaitKilled()
	})
	exits := w.TakeExits()
	assert.True(t, w.knows(unseen))
	assert.False(t, w.knows(removed))
	require.Len(t, exits.Kills, 1)
	for victim, kills := range exits.Kills {
		assert.Equal(t, unseen.Path, victim.Path())
		assert.EqualValues(t, 1, kills)
	}
	assert.Positive(t, exits.LostEmptied)
	assert.GreaterOrEqual(t, w.TakeHealth().Dropped, uint64(4))
	assert.Zero(t, w.TakeHealth(), "a loss is counted once")
}

func TestACgroupThatTheKernelDidNotReportIsFoundWhenATaskIsSeenInIt(t *testing.T) {
	top := testbed.NewCgroup(t)
	w := start(t, top, Options{})
	if w.Discovery().Mounts().IsV1() {
		t.Skip("on v1 a task has a cgroup in every hierarchy")
	}
	var unreported *testbed.Cgroup
	w.stalled(func() {
		unreported = top.Child("unreported")
		for range w.kernel.Events() { // they are thrown away
		}
	})
	var st unix.Stat_t
	require.NoError(t, unix.Stat(unreported.Dir, &st))
	c, _ := w.Resolve([]cgroup.ID{cgroup.NewID(0, st.Ino)})
	require.NotNil(t, c)
	assert.Equal(t, unreported.Path, c.Target.Path())
}

func TestAFillingRingIsReadWithoutAnyCall(t *testing.T) {
	top := testbed.NewCgroup(t)
	w := start(t, top, Options{Changes: true})
	first := top.Child("first.service")
	testbed.WaitFor(t, "the first cgroup", func() bool {
		for range 20 {
			top.Child(strings.Repeat("x", 250)).Remove()
		}
		return w.knows(first)
	})
	assert.Zero(t, w.TakeHealth())
}

func TestARemovedCgroupResolvesUntilTheSamplerHasPassedIt(t *testing.T) {
	top := testbed.NewCgroup(t)
	options := below(t, top, Options{Changes: true, Exits: true})
	options.Discovery.Linger = -5 * time.Second // cancels the grace for a task that is still exiting
	w, err := Start(options)
	require.NoError(t, err)
	defer w.Close()
	c := top.Child("job.service")
	c.Run("true")
	var id cgroup.ID
	for id == 0 {
		<-w.Exited()
		for _, emptied := range w.TakeExits().Emptied {
			if emptied.Target.Path() == c.Path {
				id = emptied.ID
			}
		}
	}
	c.Remove()
	isKept := func() bool {
		w.CatchUp()
		w.Discovery().Targets()
		return w.Discovery().Lookup(id) != nil
	}
	assert.True(t, isKept())
	w.TakeChanges()
	assert.True(t, isKept(), "the pass has only begun")
	w.TakeChanges()
	assert.False(t, isKept())
}

// nest returns the cgroups below top, down to a level.
func nest(top *testbed.Cgroup, level int) []*testbed.Cgroup {
	chain := []*testbed.Cgroup{top}
	for len(chain) < level {
		chain = append(chain, chain[len(chain)-1].Child("d"))
	}
	return chain[1:]
}

func TestADeepCgroupCostsNoTargetItsChanges(t *testing.T) {
	testbed.NeedFentry(t)
	top := testbed.NewCgroup(t)
	w := start(t, top, Options{Changes: true})
	deep := top.Child("deep.service")
	chain := nest(deep, 128)
	chain[len(chain)-1].Run("true")
	assert.Len(t, w.changesOf(t, deep), 2)
	other := top.Child("other.service")
	other.Run("true")
	assert.Len(t, w.changesOf(t, other), 2)
	assert.Zero(t, w.TakeHealth())
}

func TestTheTracepointIsLeftWhileCgroupsAreNestedTooDeep(t *testing.T) {
	testbed.NeedGuest(t) // it would pause the watchers of other packages' tests
	top := testbed.NewCgroup(t)
	atTracepoint := func() *Watcher {
		options := below(t, top, Options{Changes: true})
		kernel, err := bpf.StartWatch(bpf.WatchOptions{Mounts: options.Discovery.Mounts()})
		require.NoError(t, err)
		w, err := follow(options, kernel)
		require.NoError(t, err)
		t.Cleanup(w.Close)
		return w
	}
	chain := nest(top, bpf.MaxCgroupDepth)
	w, jobs := atTracepoint(), 0
	seesAJob := func() bool {
		jobs++
		job := top.Child(fmt.Sprint("job", jobs, ".service"))
		job.Run("true")
		return slices.ContainsFunc(w.TakeChanges(), func(c Change) bool { return c.Target.Path() == job.Path })
	}
	assert.True(t, seesAJob())

	tooDeep := chain[len(chain)-1].Child("d")
	testbed.WaitFor(t, "the pause", func() (paused bool) {
		w.stalled(func() { paused = w.paused() })
		return paused
	})
	require.NoError(t, w.Rescan())
	assert.False(t, seesAJob())
	assert.True(t, atTracepoint().TakeHealth().TooDeep, "it was there first")

	tooDeep.Remove()
	require.NoError(t, w.Rescan())
	assert.True(t, seesAJob())
}
