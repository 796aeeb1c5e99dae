//go:build linux && (amd64 || arm64)

package sampler

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/event"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
)

const (
	// governEvery is the shortest span that the governor judges. Only a filling ring wakes the pool that often.
	governEvery = 250 * time.Millisecond
	// overflowCost is allowed for each interrupt of an event, since a program cannot time its own call.
	overflowCost = 2 * time.Microsecond
)

// restraint measures what sampling costs, for the governor.
type restraint struct {
	governor budget.Governor
	stride   int
	// What has been spent since the governor last judged.
	since   uint64
	tally   bpf.Tally
	reading time.Duration
}

// processTime is that of all threads, since files are read and garbage is collected on others.
func processTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // cannot fail for this clock
	return time.Duration(now.Nano())
}

// drainWithinBudget is drain, and then slows the samplers down or speeds them up again.
func (p *Pool) drainWithinBudget() {
	r, before := &p.restraint, processTime()
	p.drain()
	r.reading += processTime() - before

	span := time.Duration(perf.Now() - r.since)
	if span < governEvery || p.stopped {
		return
	}
	tally, err := p.program.Tally()
	if p.current.fail(err); err != nil {
		return
	}
	inKernel := time.Duration(tally.Nanoseconds-r.tally.Nanoseconds) + time.Duration(tally.Overflows-r.tally.Overflows)*overflowCost
	r.governor.Sampled(r.reading+inKernel, span)
	r.since, r.tally, r.reading = r.since+uint64(span), tally, 0
	if stride := r.governor.Stride(); stride != r.stride {
		r.stride = stride
		p.current.fail(errors.Join(p.events.SetStride(stride), p.program.SetStride(min(stride, p.slowestStride()))))
	}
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
