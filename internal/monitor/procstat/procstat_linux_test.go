package procstat

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func statLine(name string, user, system, started uint32) []byte {
	return fmt.Appendf(nil, "7 (%s) S 1 7 7 0 -1 0 0 0 0 0 %d %d 8 9 20 0 1 0 %d 0 0\n", name, user, system, started)
}

func TestNoNameCanShiftTheFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name, ticks := rapid.StringOf(rapid.RuneFrom([]rune("() Z1\n"))).Draw(t, "name"), rapid.SliceOfN(rapid.Uint32(), 3, 3).Draw(t, "ticks")
		p, zombie, err := parseStat(statLine(name, ticks[0], ticks[1], ticks[2]))
		require.NoError(t, err)
		require.False(t, zombie)
		require.Equal(t, Process{Name: name, Started: time.Duration(ticks[2]) * tick, Usage: Usage{User: time.Duration(ticks[0]) * tick, System: time.Duration(ticks[1]) * tick}}, p)
	})
}

func FuzzStat(f *testing.F) {
	f.Add(statLine("a) b", 1, 2, 3))
	f.Fuzz(func(t *testing.T, text []byte) {
		p, _, _ := parseStat(text)
		require.True(t, p.User >= 0 && p.System >= 0 && p.Started >= 0)
	})
}

func TestAStuckProcessIsWaitedForOnceAndDelaysNoOther(t *testing.T) {
	r := &Reader{Proc: t.TempDir()}
	for _, pid := range []string{"1", "2"} {
		require.NoError(t, os.Mkdir(filepath.Join(r.Proc, pid), 0o755))
	}
	require.NoError(t, unix.Mkfifo(r.Proc+"/1/stat", 0o600))
	require.NoError(t, os.WriteFile(r.Proc+"/2/stat", statLine("cut\xc3", 1, 2, 3), 0o600))
	require.NoError(t, os.WriteFile(r.Proc+"/2/status", []byte("Name:\tx\nVmRSS:\t   8 kB\nVmSwap:\t 4 kB\n"), 0o600))
	// If each of these held a thread, the guard would refuse every process.
	for range 100 {
		_, err := r.Read(1, 1, 1)
		require.ErrorIs(t, err, guard.ErrStuck)
	}
	p, err := r.Read(1, 2, 1)
	require.NoError(t, err)
	p.CPUs = nil // those of the machine's own process 2
	assert.Equal(t, Process{PID: 2, Started: 3 * tick, Name: "cut\uFFFD", Usage: Usage{tick, 2 * tick, 8 << 10, 4 << 10, true}}, p)
	require.NoError(t, os.WriteFile(r.Proc+"/1/stat", nil, 0))
}

func TestOneTenantsStuckProcessesLeaveAnothersReadable(t *testing.T) {
	const stuck = 64
	r := &Reader{Proc: t.TempDir()}
	statOf := func(pid int) string {
		dir := filepath.Join(r.Proc, fmt.Sprint(pid))
		require.NoError(t, os.Mkdir(dir, 0o755))
		return dir + "/stat"
	}
	var reads sync.WaitGroup
	for pid := range stuck {
		path := statOf(pid)
		require.NoError(t, unix.Mkfifo(path, 0o600))
		t.Cleanup(func() { assert.NoError(t, os.WriteFile(path, nil, 0)) })
		reads.Go(func() {
			_, err := r.Read(1, pid, 1)
			assert.ErrorIs(t, err, guard.ErrStuck)
		})
	}
	reads.Wait()
	require.NoError(t, os.WriteFile(statOf(stuck), statLine("fine", 1, 2, 3), 0o600))
	_, err := r.Read(2, stuck, 1)
	assert.NoError(t, err)
}

func TestTheRankingNeverInventsOrTakesBackCPUTime(t *testing.T) {
	const s = time.Second
	process := func(pid int, started, user time.Duration, rss uint64) Process {
		return Process{PID: pid, Started: started, CPUs: CPUSet{0b11}, Usage: Usage{User: user, RSS: rss}}
	}
	var r Ranking
	r.Update([]Process{process(1, 0, 50*s, 1), process(2, 0, 9*s, 2), process(3, 0, s, 4)}, 100*s, 1)
	assert.Equal(t, Usage{User: 10 * s, RSS: 6, HasMemory: true}, r.Rest)
	assert.False(t, r.Top[0].Load.Known)

	// 1 has ended and its pid is used again, 3 has ended, and 4 was moved here with a long past.
	r.Update([]Process{process(1, 105*s, 2*s, 1), process(2, 0, 14*s, 2), process(4, 0, 90*s, 8)}, 110*s, 1)
	assert.Equal(t, 2, r.Top[0].PID)
	assert.Equal(t, Load{User: 0.25, Known: true}, r.Top[0].Load)
	assert.Equal(t, Usage{User: 12 * s, RSS: 9, HasMemory: true}, r.Rest)

	r.Update([]Process{process(2, 0, 14*s+tick, 2)}, 110*s+time.Millisecond, 1)
	assert.False(t, r.Top[0].Load.Known, "a tick in a millisecond is no load")
	r.Update([]Process{process(2, 0, 99*s, 2)}, 111*s, 1)
	assert.InDelta(t, 1, r.Top[0].Load.User, 0)
	assert.Equal(t, Usage{User: 12 * s, HasMemory: true}, r.Rest)
}

func TestANewProgramIsNotCreditedWithTheOldOnesCPUTime(t *testing.T) {
	const s = time.Second
	var r Ranking
	read := func(name string, used, at time.Duration) Ranked {
		r.Update([]Process{{PID: 1, Started: s, Name: name, CPUs: CPUSet{0b111}, Usage: Usage{User: used, System: 2 * used}}}, at, 1)
		return r.Top[0]
	}
	old := read("old", 50*s, 100*s)
	assert.Equal(t, []time.Duration{s, 50 * s, 100 * s}, []time.Duration{old.Since, old.User, old.System})
	found := read("new", 54*s, 110*s)
	assert.Equal(t, []time.Duration{110 * s, 0, 0}, []time.Duration{found.Since, found.User, found.System})
	assert.False(t, found.Load.Known)
	later := read("new", 57*s, 120*s)
	assert.Equal(t, []time.Duration{110 * s, 3 * s, 6 * s}, []time.Duration{later.Since, later.User, later.System})
	assert.Equal(t, Load{User: 0.1, System: 0.2, Known: true}, later.Load)
}

func TestLoadIsAShareOfTheCPUsThatAProcessMayUse(t *testing.T) {
	const s = time.Second
	var r Ranking
	for _, at := range []time.Duration{0, 10 * s} {
		r.Update([]Process{
			{PID: 1, CPUs: CPUSet{0b0100}, Usage: Usage{User: at}},
			{PID: 2, CPUs: CPUSet{0b0011}, Usage: Usage{User: at / 2}},
			{PID: 3, CPUs: CPUSet{0b0110, 0b1}, Usage: Usage{User: at / 2}},
		}, at, 1)
	}
	assert.Equal(t, Load{User: 1, Known: true}, r.Top[0].Load)
	assert.Equal(t, Load{User: 0.25, Known: true}, r.RestLoad, "the rest have four CPUs between them")
}

func TestAProcessMayUseTheCPUsOfAllItsThreads(t *testing.T) {
	var all unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &all))
	if all.Count() < 2 {
		testbed.Lacks(t, "two CPUs")
	}
	workload := exec.Command(testbed.GoWorkload(t), "wait")
	_, err := workload.StdinPipe()
	require.NoError(t, err)
	output, err := workload.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, workload.Start())
	t.Cleanup(func() { _, _ = workload.Process.Kill(), workload.Wait() })
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err)

	pid, first := workload.Process.Pid, 0
	for !all.IsSet(first) {
		first++
	}
	count := func(tasksetOptions string) int {
		testbed.Run(t, "taskset", tasksetOptions, fmt.Sprint(first), fmt.Sprint(pid))
		p, err := (&Reader{Proc: "/proc"}).Read(1, pid, all.Count())
		require.NoError(t, err)
		return p.CPUs.Count()
	}
	assert.Equal(t, all.Count(), count("-cp"), "only the main thread is pinned")
	assert.Equal(t, 1, count("-acp"))
}
