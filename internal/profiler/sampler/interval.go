//go:build linux && (amd64 || arm64)

package sampler

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// Interval is what the pool gathered between two calls of Collect.
type Interval struct {
	Start, End time.Time
	Table      *aggregate.Table
	// Times is the part of the interval that was observed, and in which each target ran.
	Times aggregate.Times

	// Counted is the number of samples in Table.
	Counted uint64
	// Ends counts them by how their user stacks end.
	Ends [unwind.Ends]uint64
	Lost Lost
	// These are not samples, but may have cost some their names.
	CgroupEventsLost, SideBandGaps, ProcessRecordsDropped uint64
	// SleepersThinned is the sampled sleeps that others were made to stand for, and SleepEndsLost those whose ends found the ring full.
	SleepersThinned, SleepEndsLost uint64
	// LedgersRefused is how often a thread's off-CPU time was left to be estimated, for lack of room to measure it.
	LedgersRefused uint64
	// Throttles is how often the kernel stopped an event until its next tick.
	Throttles uint64
	// Stride is what the rates were divided by at the end, to keep to the CPU budget.
	Stride int
	// LanguageDrops is what runtimes left out of samples that are in the table.
	LanguageDrops map[language.Drop]uint64
	// These are the memory that unwind rules, processes, sampled sleeps and languages held at the end.
	RuleBytes, ProcessBytes, SleeperBytes, LanguageBytes int
	// Err is the first reason why sampling was not whole.
	Err error

	ended uint64
}

// Lost counts the samples of targets that are not in the table, by reason.
type Lost struct {
	// RingFull: the agent did not read fast enough.
	RingFull uint64
	// UnknownCgroup: the cgroup came and went unseen, or is past the limit.
	UnknownCgroup uint64
	// TableFull: the interval was at its limits, and was not collected.
	TableFull uint64
	// TooManySleepers: the kernel was following as many sleeps as it can.
	TooManySleepers uint64
	// Interrupted: it was taken next to a suspension of the machine, or while sampling was failing.
	Interrupted uint64
}

// Taken is every sample of the interval, lost or not.
func (i *Interval) Taken() uint64 {
	return i.Counted + i.Lost.RingFull + i.Lost.UnknownCgroup + i.Lost.TableFull + i.Lost.TooManySleepers + i.Lost.Interrupted
}

func (i *Interval) count(end unwind.End) {
	i.Counted++
	i.Ends[end]++
}

func (i *Interval) fail(err error) {
	if i.Err == nil {
		i.Err = err
	}
}

// Collect ends the interval and starts the next. It also restores sampling on
// CPUs that have come online. The interval's files stay open until Release.
func (p *Pool) Collect() *Interval {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drainWithinBudget()
	p.creditOngoing()
	p.settleLedgers()
	interval := p.current
	// What the kernel has reported since the drain is the next interval's.
	interval.Times = p.times(p.reached)
	interval.End, interval.ended = time.Now(), perf.Now()
	interval.Stride = p.restraint.stride

	p.rescanAfterLoss()
	tally, err := p.program.Tally()
	if interval.fail(err); err == nil {
		interval.Lost.RingFull += tally.SamplesLost - p.tally.SamplesLost
		interval.Lost.TooManySleepers = tally.SleepersRefused - p.tally.SleepersRefused
		interval.LedgersRefused = tally.LedgersRefused - p.tally.LedgersRefused
		interval.SleepEndsLost, interval.Throttles = tally.ResumptionsLost-p.tally.ResumptionsLost, tally.Throttles-p.tally.Throttles
		tally.CgroupEventsLost = p.tally.CgroupEventsLost // those are caught up with by a scan
		p.tally = tally
	}
	stats := p.processes.Stats()
	interval.SideBandGaps = stats.Gaps - p.processStats.Gaps
	interval.ProcessRecordsDropped = stats.Dropped - p.processStats.Dropped
	p.processStats = stats
	interval.RuleBytes, interval.ProcessBytes, interval.SleeperBytes = p.rules.Trim(interval.End), p.processes.Bytes(), p.sleeperBytes+len(p.ledgers)*ledgerBytes
	interval.LanguageDrops, interval.LanguageBytes = p.languages.EndInterval()

	working := p.followCPUs()
	p.startInterval(interval.End)
	p.timeline = p.timeline.next(p.reached)
	p.lifetimes.restart(p.reached)
	if !working && !p.stopped {
		p.timeline.skip(gap{to: untilCollected, cause: notSampling})
	}
	return interval
}

// Release closes the files that only this interval needed, and takes its table back.
func (p *Pool) Release(interval *Interval) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.files.Sweep(interval.ended)
	// A table that grew in a burst is let go, since it never shrinks.
	if interval.Table.Load() < 0.25 {
		interval.Table.Reset()
		p.spare = interval.Table
	}
	interval.Table = nil
}

func (p *Pool) startInterval(start time.Time) {
	table := p.spare
	if p.spare = nil; table == nil {
		table = aggregate.NewTable(aggregate.Within(p.options.Memory.Table))
	}
	p.current = &Interval{Start: start, Table: table}
	p.walker.Use(table)
	select {
	case <-p.filling:
	default:
	}
}
