//go:build linux && (amd64 || arm64)

package sampler

import (
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
)

const (
	// governEvery is the shortest span that the governor judges. Only a filling ring wakes the pool that often.
	governEvery = 250 * time.Millisecond
	// overflowCost is allowed for each interrupt of an event, since a program cannot time its own call.
	overflowCost = 2 * time.Microsecond
	// garbageCost is allowed for collecting what each side-band record leaves behind.
	garbageCost = time.Microsecond
)

// restraint measures what sampling costs, for the governor.
type restraint struct {
	governor budget.Governor
	sideBand budget.SideBand
	stride   int
	// reporting is what other goroutines have spent on reports.
	reporting budget.Meter
	// What has been spent since the governor last judged.
	since   uint64
	tally   bpf.Tally
	reading time.Duration
	records uint64
}

// costOf is a function's own CPU time. The process's would include other components', which no lower rate saves.
func costOf(fn func()) time.Duration {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := perf.ThreadTime()
	fn()
	return perf.ThreadTime() - before
}

// briefCostOf is for a function that does not wait on other components. It
// includes the goroutines that read files for it, and spares each a change of threads.
func briefCostOf(fn func()) time.Duration {
	start, before := time.Now(), perf.ProcessTime()
	fn()
	return min(perf.ProcessTime()-before, time.Since(start))
}

// rationedProc reads long lists of mappings only as often as the budget allows.
type rationedProc struct {
	process.ProcFS
	longReads budget.LongReads
}

// Snapshot implements process.System.
func (r *rationedProc) Snapshot(pid, tid uint32) (snapshot process.Snapshot, err error) {
	r.ShortOnly = r.longReads.Exhausted(perf.Now())
	cost := briefCostOf(func() { snapshot, err = r.ProcFS.Snapshot(pid, tid) })
	if !r.ShortOnly {
		r.longReads.Spent(cost)
	}
	return snapshot, err
}

// Meter takes the CPU time that reporting causes on other goroutines. The next Charge counts it.
func (p *Pool) Meter() *budget.Meter { return &p.restraint.reporting }

// Charge runs the reporting of an interval, and counts its CPU time against the budget.
func (p *Pool) Charge(interval *Interval, report func()) {
	cost := costOf(report)
	p.mu.Lock()
	defer p.mu.Unlock()
	span := interval.End.Sub(interval.Start)
	p.restraint.governor.Fixed(p.Meter().TakeFixed(), span)
	p.restraint.governor.Reported(cost+p.Meter().Take(), span)
}

// drainWithinBudget is drain, and then slows the samplers down or speeds them up again.
func (p *Pool) drainWithinBudget() {
	r := &p.restraint
	r.reading += briefCostOf(p.drain)

	span := time.Duration(perf.Now() - r.since)
	if span < governEvery || p.stopped {
		return
	}
	tally, err := p.program.Tally()
	if p.current.fail(err); err != nil {
		return
	}
	inKernel := time.Duration(tally.Nanoseconds-r.tally.Nanoseconds) + time.Duration(tally.Overflows-r.tally.Overflows)*overflowCost
	records := p.events.RecordsRead() - r.records
	r.reading += time.Duration(records) * garbageCost
	r.governor.Sampled(r.reading+inKernel, span)
	p.events.Ignore(r.sideBand.Exhausted(r.reading, records, span))
	r.since, r.tally, r.reading, r.records = r.since+uint64(span), tally, 0, r.records+records
	if stride := r.governor.Stride(); stride != r.stride {
		r.stride = stride
		p.current.fail(errors.Join(p.events.SetStride(stride), p.program.SetStride(p.clockStride())))
	}
}

func (p *Pool) clockStride() int { return min(p.restraint.stride, p.slowestStride()) }

// mostStride is that past which no sampler gets any slower.
func (p *Pool) mostStride() int {
	if slices.ContainsFunc(p.samplers, func(s perf.Sampler) bool { return !s.Event.IsClock() && s.Event != event.OffCPU }) {
		return budget.MaxStride
	}
	return p.slowestStride()
}

// slowestStride leaves the fastest clock or off-CPU sampler a sample in every second.
func (p *Pool) slowestStride() int {
	stride := 1
	for _, s := range p.samplers {
		if s.Event.IsClock() || s.Event == event.OffCPU {
			stride = max(stride, s.UsualFrequency())
		}
	}
	return stride
}
