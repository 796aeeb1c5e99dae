//go:build linux && (amd64 || arm64)

package sampler

import (
	"errors"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
)

const (
	// governEvery is the shortest span that the governor judges. Only a filling ring wakes the pool that often.
	governEvery = 250 * time.Millisecond
	// overflowCost is allowed for each interrupt of an event, since a program cannot time its own call.
	overflowCost = 2 * time.Microsecond
	// garbageCost is allowed for collecting what each side-band record leaves behind.
	garbageCost = time.Microsecond
)

// governor measures what sampling costs, and slows it to keep to the budget.
type governor struct {
	samplers []perf.Sampler
	program  *bpf.Program
	events   *perf.Events

	rates    budget.Governor
	sideBand budget.SideBand
	stride   int

	// reading is the reader's own time, unwinding that of the backlog, and reporting that of the goroutines that help with a report.
	reading, unwinding, reporting budget.Meter
	// These are as of the last time that it judged.
	since   uint64
	tally   bpf.Tally
	records uint64
}

func newGovernor(cores float64, samplers []perf.Sampler, program *bpf.Program, events *perf.Events) *governor {
	g := &governor{samplers: samplers, program: program, events: events, sideBand: budget.SideBand{Cores: cores}, stride: 1, since: perf.Now()}
	g.rates = budget.Governor{Cores: cores, Most: g.mostStride()}
	return g
}

// reported takes the cost of reporting a span.
func (g *governor) reported(cost, span time.Duration) {
	g.rates.Fixed(g.reporting.TakeFixed(), span)
	g.rates.Reported(cost+g.reporting.Take(), span)
}

// govern slows the samplers down or speeds them up again, by what they have cost since the last time.
func (g *governor) govern() error {
	span := time.Duration(perf.Now() - g.since)
	if span < governEvery {
		return nil
	}
	tally, err := g.program.Tally()
	if err != nil {
		return err
	}
	inKernel := time.Duration(tally.Nanoseconds-g.tally.Nanoseconds) + time.Duration(tally.Overflows-g.tally.Overflows)*overflowCost
	records := g.events.RecordsRead() - g.records
	reading := g.reading.Take() + time.Duration(records)*garbageCost
	g.reporting.AddFixed(g.unwinding.TakeFixed()) // such costs are judged once an interval
	g.rates.Sampled(reading+g.unwinding.Take()+inKernel, span)
	g.events.Ignore(g.sideBand.Exhausted(reading, records, span))
	g.since, g.tally, g.records = g.since+uint64(span), tally, g.records+records
	stride := g.rates.Stride()
	if stride == g.stride {
		return nil
	}
	g.stride = stride
	return errors.Join(g.events.SetStride(stride), g.program.SetStride(g.clockStride()))
}

// resolution is the time that one sample stands for. A job of 2 ms with a sample of 53 ms has not used 26 cores.
// It is zero off the CPU, where time is measured, and for an event that is sampled by its count.
func (g *governor) resolution(s perf.Sampler) time.Duration {
	if s.Event.IsClock() {
		return time.Duration(s.UsualPeriod() * int64(g.clockStride()))
	}
	if s.Event == event.OffCPU || s.Frequency == 0 {
		return 0
	}
	return time.Second * time.Duration(g.stride) / time.Duration(s.Frequency)
}

func (g *governor) clockStride() int { return min(g.stride, g.slowestStride()) }

// mostStride is that past which no sampler gets any slower.
func (g *governor) mostStride() int {
	if slices.ContainsFunc(g.samplers, func(s perf.Sampler) bool { return !s.Event.IsClock() && s.Event != event.OffCPU }) {
		return budget.MaxStride
	}
	return g.slowestStride()
}

// slowestStride leaves the fastest clock or off-CPU sampler a sample in every second.
func (g *governor) slowestStride() int {
	stride := 1
	for _, s := range g.samplers {
		if s.Event.IsClock() || s.Event == event.OffCPU {
			stride = max(stride, s.UsualFrequency())
		}
	}
	return stride
}
