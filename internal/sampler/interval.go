//go:build linux && (amd64 || arm64)

package sampler

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/unwind"
)

// Interval is what the pool gathered between two calls of Collect.
type Interval struct {
	Start, End time.Time
	Table      *aggregate.Table

	// Counted is the number of samples in Table.
	Counted uint64
	// Ends counts them by how their user stacks end.
	Ends [unwind.Ends]uint64
	Lost Lost
	// These are not samples, but may have cost some their names.
	CgroupEventsLost, SideBandGaps, ProcessRecordsDropped uint64
	// RuleBytes and ProcessBytes are the memory that unwind rules and processes held at the end.
	RuleBytes, ProcessBytes int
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
}

// Taken is every sample of the interval, lost or not.
func (i *Interval) Taken() uint64 {
	return i.Counted + i.Lost.RingFull + i.Lost.UnknownCgroup + i.Lost.TableFull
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
	p.drain()
	interval := p.current
	interval.End, interval.ended = time.Now(), perf.Now()

	p.rescanAfterLoss()
	losses, err := p.program.Losses()
	if interval.fail(err); err == nil {
		interval.Lost.RingFull = losses.Samples - p.ringLosses.Samples
		p.ringLosses.Samples = losses.Samples
	}
	stats := p.processes.Stats()
	interval.SideBandGaps = stats.Gaps - p.processStats.Gaps
	interval.ProcessRecordsDropped = stats.Dropped - p.processStats.Dropped
	p.processStats = stats
	interval.RuleBytes, interval.ProcessBytes = p.rules.Trim(interval.End), p.processes.Bytes()

	if !p.stopped {
		interval.fail(p.events.FollowCPUs())
	}
	p.startInterval(interval.End)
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
