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
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language/golabels"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/filecache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// intercept returns at least so many samples of a busy process, which the pool has not taken in.
func (p *Pool) intercept(t *testing.T, of *testbed.Process, count int) (samples []bpf.Sample) {
	p.stalled(func() {
		p.drain() // or the report of its cgroup could be lost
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
			p.take(&s)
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
func (p *Pool) replay(samples []bpf.Sample, limits filecache.Limits) (stacks []string) {
	cache, table := filecache.New(limits), p.current.Table
	p.files.Guard().Patience = 0 // on a slow machine, reading again and again would use it up
	p.walker, p.languages = unwind.NewWalker(p.processes, p.files, cache), language.NewSet(p.options.Languages, cache, p.files.Guard())
	for i := range samples {
		table.Reset()
		p.walker.Use(table)
		p.languages.EndInterval()
		p.take(&samples[i])
		words := []any{table.Tasks.Items[0].Labels}
		for _, index := range table.FramesOf(table.Stacks[0]) {
			frame := table.Frames.Items[index]
			words = append(words, table.Modules.Items[frame.Module].Name, frame.Address)
		}
		stacks = append(stacks, fmt.Sprintln(words...))
	}
	return stacks
}

func TestACacheOfTwoEntriesGivesTheSameStacksAndLabels(t *testing.T) {
	top, labeller, native := testbed.NewCgroup(t), testbed.Labeller(t), testbed.Stacks(t, "gcc")
	p := start(t, top, func(o *Options) { o.Languages = []language.Language{golabels.New(nil, o.Memory.GoLabels, false)} })
	const each = 50
	// Neither ends, so that its files can be read again.
	sample := func(worker *testbed.Process, ready func() bool) []bpf.Sample {
		testbed.WaitFor(t, "the program to be known", func() (known bool) {
			p.CatchUp()
			p.stalled(func() { known = ready() })
			return known
		})
		defer func() { require.NoError(t, unix.Kill(worker.PID, unix.SIGSTOP)) }()
		return p.intercept(t, worker, each)
	}
	has := func(wanted func(aggregate.Task) bool) func() bool {
		return func() bool { return slices.ContainsFunc(p.current.Table.Tasks.Items, wanted) }
	}
	inGo := sample(top.Start(labeller, "1000000").Waiting().Resume(), has(func(task aggregate.Task) bool { return task.Labels != nil }))
	inC := sample(top.Start(native, "libc", "600000"), has(func(task aggregate.Task) bool { return task.Executable == "stacks" }))
	p.Stop()
	p.Release(p.Collect())
	var samples []bpf.Sample
	for i := range each {
		samples = append(samples, inGo[i], inC[i])
	}

	want := p.replay(samples, filecache.Within(p.options.Memory.UnwindRules))
	assert.Greater(t, p.current.Ends[unwind.Complete], uint64(each), "some of each program")
	assert.Contains(t, strings.Join(want, ""), "[tenant large]")
	assert.Equal(t, want, p.replay(samples, filecache.Limits{Entries: 2, Bytes: p.options.Memory.UnwindRules}))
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

func TestProgramsAndCgroupsThatHaveGoneLeaveNothingInTheKernelsMaps(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	p := start(t, top)
	_, hinted := descriptorOf(t, "process_hints")
	_, decided := descriptorOf(t, "policies")
	var processes []*process.Process
	var policies []uint64
	for i := range 5 {
		c := top.Child(strconv.Itoa(i))
		worker := c.Start(workload, "wait", "alpha", "600000").Waiting().Resume()
		s := p.intercept(t, worker, 1)[0]
		testbed.WaitFor(t, "its entries", func() bool {
			p.CatchUp()
			return slices.Contains(keysOf(t, hinted), s.ProcessKey) && slices.Contains(keysOf(t, decided), s.PolicyKey)
		})
		p.stalled(func() {
			processes, policies = append(processes, p.hints.set[s.ProcessKey].process), append(policies, s.PolicyKey)
		})
		worker.Kill()
		c.Remove()
	}
	testbed.WaitFor(t, "the entries to go", func() bool {
		p.Release(p.Collect())
		p.Sync(p.options.Discovery.Targets())
		return len(keysOf(t, hinted)) == 0 && !slices.ContainsFunc(keysOf(t, decided), func(key uint64) bool { return slices.Contains(policies, key) })
	})
	p.stalled(func() {
		assert.Empty(t, p.hints.set)
		for _, ended := range processes {
			assert.True(t, ended.Gone())
		}
	})
}
