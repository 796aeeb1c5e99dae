//go:build linux && (amd64 || arm64)

package sampler

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language/golang"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/stacks"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// intercept returns at least so many samples of a busy process, which the pool has not taken in.
func (p *Pool) intercept(t *testing.T, of *testbed.Process, count int) (samples []bpf.Sample) {
	p.stalled(func() {
		p.reader.drain() // or the report of its cgroup could be lost
		testbed.WaitFor(t, "samples", func() bool {
			samples = append(samples, p.waiting(t, of)...)
			return len(samples) >= count
		})
	})
	return samples
}

func TestTheSmallestTableInventsNoneOf50000PathsAndCountsTheRest(t *testing.T) {
	top := testbed.NewCgroup(t)
	worker := top.Start(testbed.GoWorkload(t), "wait", "alpha", "600000").Waiting().Resume()
	p := start(t, top, func(o *Options) { o.Memory.Table = 16 << 10 })
	model := p.intercept(t, worker, 1)[0]
	worker.Kill()
	p.Stop()
	p.Release(p.Collect())

	// A path's frames are the digits of its number, and its weight is one more than that number.
	const paths, perInterval, depth, base, function = 50000, 50, 8, 4, 0x1000
	var delivered, lost uint64
	for first := 0; first < paths; first += perInterval {
		for path := first; path < first+perInterval; path++ {
			s := bpf.Sample{Time: model.Time, Cgroups: model.Cgroups, PolicyKey: model.PolicyKey, Weight: uint64(path + 1)}
			for rest := path; len(s.Kernel) < depth; rest /= base {
				s.Kernel = append(s.Kernel, uint64(rest%base*function+8))
			}
			p.reader.take(&s)
		}
		interval := p.Collect()
		for _, stack := range interval.Table.Stacks {
			frames, path := interval.Table.FramesOf(stack), 0
			for _, frame := range slices.Backward(frames) {
				path = path*base + int(interval.Table.Frames.Items[frame].Address/function)
			}
			require.Equal(t, []int{depth, 1, path + 1, first}, []int{len(frames), int(stack.Samples), int(stack.Value), path - path%perInterval})
			delivered++
		}
		lost += interval.Lost.TableFull
		p.Release(interval)
	}
	assert.EqualValues(t, paths, delivered+lost)
	assert.True(t, delivered > 0 && lost > 0, "%d delivered, %d lost", delivered, lost)
}

// replay describes what a cache makes of samples. Each has a table to itself, so that nothing else remembers.
func (p *Pool) replay(t *testing.T, samples []bpf.Sample, limits cache.Limits) (described []string) {
	r, shared := p.reader, cache.New(limits)
	r.unwinder.Close()
	r.unwinder = stacks.New(stacks.Options{
		Lock: &r.mu, Program: r.program, Processes: r.processes, Proc: "/proc", Cache: shared, Meter: &budget.Meter{}, Hurry: r.waiter.Hurry,
		Memory:   budget.Plan{OpenFiles: 1 << 20, Backlog: 1 << 20},
		Runtimes: []language.Runtime{golang.New(language.Host{Cache: shared}, golang.Labels{Enabled: true})},
	})
	table := r.current.batch.Table
	for _, s := range samples {
		table.Reset()
		p.stalled(func() { r.unwinder.Sweep(0) })
		p.retake(t, s)
		words := []any{table.Tasks.Items[0].Labels}
		for _, index := range table.FramesOf(table.Stacks[0]) {
			frame := table.Frames.Items[index]
			words = append(words, table.Modules.Items[frame.Module].Name, frame.Address)
		}
		described = append(described, fmt.Sprintln(words...))
	}
	return described
}

func TestACacheOfTwoEntriesGivesTheSameStacksAndLabels(t *testing.T) {
	top, labeller, native := testbed.NewCgroup(t), testbed.Labeller(t), testbed.Stacks(t, "gcc")
	p := start(t, top)
	const each = 50
	// Neither ends, so that its files can be read again.
	sample := func(worker *testbed.Process, ready func() bool) []bpf.Sample {
		testbed.WaitFor(t, "the program to be known", func() (known bool) {
			p.catchUp()
			p.stalled(func() { known = ready() })
			return known
		})
		defer func() { require.NoError(t, unix.Kill(worker.PID, unix.SIGSTOP)) }()
		return p.intercept(t, worker, each)
	}
	has := func(wanted func(aggregate.Task) bool) func() bool {
		return func() bool { return slices.ContainsFunc(p.reader.current.Table.Tasks.Items, wanted) }
	}
	inGo := sample(top.Start(labeller, "1000000").Waiting().Resume(), has(func(task aggregate.Task) bool { return task.Labels != nil }))
	inC := sample(top.Start(native, "libc", "600000"), has(func(task aggregate.Task) bool { return task.Executable == "stacks" }))
	p.Stop()
	p.Release(p.Collect())
	var samples []bpf.Sample
	for i := range each {
		samples = append(samples, inGo[i], inC[i])
	}

	want := p.replay(t, samples, cache.Within(64<<20))
	assert.Greater(t, p.reader.current.Ends[unwind.Complete], uint64(each), "some of each program")
	assert.Contains(t, strings.Join(want, ""), "[tenant large]")
	assert.Equal(t, want, p.replay(t, samples, cache.Limits{Entries: 2, Bytes: 64 << 20}))
}

// descriptorOf finds the BPF map of this name that the test's own pool holds, and returns a copy too.
func descriptorOf(t *testing.T, name string) (int, *ebpf.Map) {
	links, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, link := range links {
		if to, _ := os.Readlink(link); to != "anon_inode:bpf-map" {
			continue
		}
		fd, err := strconv.Atoi(filepath.Base(link))
		require.NoError(t, err)
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		require.NoError(t, err)
		m, err := ebpf.NewMapFromFD(copied)
		require.NoError(t, err)
		info, err := m.Info()
		if require.NoError(t, err); info.Name == name {
			t.Cleanup(func() { assert.NoError(t, m.Close()) })
			return fd, m
		}
		require.NoError(t, m.Close())
	}
	require.FailNow(t, "no map is named "+name)
	return 0, nil
}

func TestAFailedReadOfAMapIsReportedAndTheNextIntervalIsNormal(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	p := start(t, top)
	fd, counters := descriptorOf(t, "counters")
	null, err := os.Open(os.DevNull)
	require.NoError(t, err)
	defer null.Close()

	require.NoError(t, unix.Dup3(int(null.Fd()), fd, unix.O_CLOEXEC))
	assert.ErrorContains(t, p.Collect().Err, "cannot read the BPF programs' counters")
	require.NoError(t, unix.Dup3(counters.FD(), fd, unix.O_CLOEXEC))
	p.Collect() // which began while reads still failed

	top.Run(workload, "alpha", "500")
	interval := p.Collect()
	assert.NoError(t, interval.Err)
	assertAddsUp(t, interval, top)
}

func keysOf(t *testing.T, m *ebpf.Map) (keys []uint64) {
	var key uint64
	var value []byte
	entries := m.Iterate()
	for entries.Next(&key, &value) {
		keys = append(keys, key)
	}
	require.NoError(t, entries.Err())
	return keys
}

func TestProcessesAndCgroupsThatHaveGoneLeaveNothingInTheKernelsMaps(t *testing.T) {
	top := testbed.NewCgroup(t)
	p := start(t, top)
	_, hinted := descriptorOf(t, "process_hints")
	_, decided := descriptorOf(t, "policies")
	program, err := os.ReadFile(testbed.GoWorkload(t))
	require.NoError(t, err)
	var programs, policies []uint64
	for i := range 5 {
		// Only a program's first process needs an entry of its own.
		c, workload := top.Child(strconv.Itoa(i)), filepath.Join(t.TempDir(), "workload")
		require.NoError(t, os.WriteFile(workload, program, 0o700))
		worker := c.Start(workload, "wait", "alpha", "600000").Waiting().Resume()
		s := p.intercept(t, worker, 1)[0]
		testbed.WaitFor(t, "its entries", func() bool {
			p.catchUp()
			return slices.Contains(keysOf(t, hinted), s.ProcessKey) && slices.Contains(keysOf(t, decided), s.PolicyKey)
		})
		programs, policies = append(programs, s.ProgramKey), append(policies, s.PolicyKey)
		worker.Kill()
		c.Remove()
	}
	testbed.WaitFor(t, "the entries to go", func() bool {
		p.Release(p.Collect())
		p.Sync(p.reader.cgroups.watcher.Discovery().Targets())
		return len(keysOf(t, hinted)) == 0 && !slices.ContainsFunc(keysOf(t, decided), func(key uint64) bool { return slices.Contains(policies, key) })
	})
	_, bindings := descriptorOf(t, "bindings")
	_, known := descriptorOf(t, "program_hints")
	assert.Subset(t, keysOf(t, known), programs, "they stay known for their next processes")
	assert.ElementsMatch(t, keysOf(t, known), keysOf(t, bindings))
}
