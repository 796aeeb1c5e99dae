//go:build linux && (amd64 || arm64)

package sampler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func startIgnoring(t *testing.T, top *testbed.Cgroup, program string) *Pool {
	// So small a budget is used up by the first records, and for good.
	p := start(t, top, func(o *Options) { o.Cores = 1e-9 })
	p.stalled(func() { p.reader.governor.rates.Cores = 0 })
	testbed.WaitFor(t, "records to be ignored", func() bool {
		top.Run(program, "leaf", "1")
		return p.Collect().SideBandGaps > 0
	})
	return p
}

func TestWhileRecordsAreIgnoredAProgramIsNotTakenForTheOneThatReplacedIt(t *testing.T) {
	top, first, second := testbed.NewCgroup(t), testbed.CWorkload(t, "first", "-no-pie"), testbed.CWorkload(t, "second", "-no-pie")
	p := startIgnoring(t, top, testbed.Stacks(t, "gcc"))
	p.stalled(func() { top.Start(first, "spin", "100", "exec", second, "spin", "100", "wait").Waiting() })
	programs := map[string]string{}
	for _, task := range p.Collect().Table.Tasks.Items {
		programs[unix.ByteSliceToString(task.ThreadName[:])] += task.Executable
	}
	assert.Contains(t, programs, "first")
	assert.NotContains(t, programs["first"], "second")
	assert.Contains(t, programs["second"], "second")
}

func TestAProcessThatStartsWhileRecordsAreIgnoredIsStillWalked(t *testing.T) {
	top, program := testbed.NewCgroup(t), testbed.Stacks(t, "gcc")
	p := startIgnoring(t, top, program)
	var read uint64
	p.stalled(func() { read = p.reader.events.RecordsRead() })
	top.Start(program, "leaf", "600000")
	testbed.WaitFor(t, "whole stacks", func() bool { return p.Collect().Ends[unwind.Complete] > 5 })
	p.stalled(func() { assert.Equal(t, read, p.reader.events.RecordsRead()) })

	p.stalled(func() { p.reader.governor.sideBand.Cores = 0 })
	testbed.WaitFor(t, "records to be read again", func() (again bool) {
		top.Run(program, "leaf", "1")
		p.stalled(func() { again = p.reader.events.RecordsRead() > read })
		return again
	})
}

func TestLongListsOfMappingsAreReadWithinTheBudgetAndShortOnesAlways(t *testing.T) {
	top, program := testbed.NewCgroup(t), testbed.CWorkload(t, "hot_loop")
	var waiting []*testbed.Process
	for _, mappings := range []string{"60000", "60000", "100"} {
		waiting = append(waiting, top.Start(program, "map", mappings, "wait", "spin", "300", "wait").Waiting())
	}
	// The first long read uses up so small a budget.
	p := start(t, top, func(o *Options) { o.Cores = 1e-9 })
	p.stalled(func() { p.reader.governor.rates.Cores, p.reader.governor.sideBand.Cores = 0, 0 })
	testbed.WaitFor(t, "the full rate", func() bool { return p.Collect().Stride == 1 })
	for i, read := range []bool{true, false, true} {
		waiting[i].Resume().Waiting()
		interval := p.Collect()
		assert.Equal(t, read, interval.Ends[unwind.Complete] > interval.Counted/2, i)
		assert.Equal(t, read, interval.ProcessRecordsDropped == 0, i)
	}
}
