//go:build linux && (amd64 || arm64)

package counter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

const (
	// ReadEvery is the longest that an open window goes unread. Discovery must remember a removed cgroup that long.
	ReadEvery = 30 * time.Second
	// patience is for each of opening, reading and closing a window.
	patience = 10 * time.Second
)

// Options configure Counters.
type Options struct {
	// Root is where the host's /sys is mounted.
	Root   string
	Groups []event.Group
	// A window is open for Duration in every Interval. With no Duration it stays
	// open, and Interval is how soon one that has failed is replaced.
	Duration, Interval time.Duration
	Discovery          *target.Discovery
	// CatchUp brings Discovery up to date.
	CatchUp func()
	// Bytes limits the counts, in the kernel and here.
	Bytes int
	// Failed is told of each window that is abandoned, and Lacking of the events that a window does without.
	Failed  func(error)
	Lacking func([]perf.Lack)
}

// Counters runs the windows. Its methods are safe for concurrent use.
type Counters struct {
	options  Options
	open     func(Options) (window, error)
	patience time.Duration
	guard    guard.Guard
	stop     context.CancelFunc
	running  sync.WaitGroup
	// reopen asks for a new window at once.
	reopen chan struct{}

	mu     sync.Mutex
	window window
	// number tells windows apart, since one that hangs still holds its own.
	number uint64
	ledger ledger
}

// Start opens the first window. A failure is reported like any later one.
func Start(options Options) *Counters { return start(options, openKernelWindow, patience) }

func start(options Options, open func(Options) (window, error), patience time.Duration) *Counters {
	ctx, stop := context.WithCancel(context.Background())
	c := &Counters{options: options, open: open, patience: patience, stop: stop, reopen: make(chan struct{}, 1)}
	c.ledger.discovery = options.Discovery
	c.openWindow()
	c.running.Go(func() { c.run(ctx) })
	return c
}

func (c *Counters) run(ctx context.Context) {
	next, read := time.NewTicker(c.options.Interval), time.NewTicker(ReadEvery)
	defer next.Stop()
	defer read.Stop()
	always := c.options.Duration == 0 || c.options.Duration >= c.options.Interval
	var end <-chan time.Time
	if !always {
		end = time.After(c.options.Duration)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-read.C:
			c.read(false)
		case <-end:
			c.read(true)
			end = nil
		case <-c.reopen:
			if always || end != nil {
				c.openWindow()
			}
		case <-next.C:
			if c.openWindow(); !always {
				end = time.After(c.options.Duration)
			}
		}
	}
}

// openWindow holds no lock while it waits, so that Collect does not.
func (c *Counters) openWindow() {
	c.mu.Lock()
	if c.window != nil {
		c.mu.Unlock()
		return
	}
	c.number++
	c.mu.Unlock()
	w, err := guard.Call(&c.guard, guard.Resource{Item: c.number}, c.patience, func() (window, error) { return c.open(c.options) }, window.close)
	if err != nil {
		c.options.Failed(fmt.Errorf("cannot open a window: %w", err))
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.window = w
	c.ledger.beginWindow()
}

// read enters the open window's counts in the ledger, and closes it if it is the last or of no more use.
func (c *Counters) read(last bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w, resource := c.window, guard.Resource{Item: c.number}
	if w == nil {
		return
	}
	type outcome struct {
		totals
		err error
	}
	o, err := guard.Call(&c.guard, resource, c.patience, func() (o outcome, _ error) {
		o.totals, o.err = w.read()
		return o, nil
	}, func(outcome) { w.close() })
	if err == nil && o.err == nil {
		c.options.CatchUp()
		c.ledger.enter(o.totals, w.forget)
		if !last && !o.stale {
			return
		}
	}
	if c.window = nil; err == nil {
		_, err = guard.Call(&c.guard, resource, c.patience, func() (any, error) { w.close(); return nil, o.err }, nil)
	}
	if err != nil {
		c.options.Failed(fmt.Errorf("cannot finish a window: %w", err))
	} else if !last {
		select {
		case c.reopen <- struct{}{}:
		default:
		}
	}
}

// Collect returns what has been counted since the last call.
func (c *Counters) Collect() Span {
	c.read(false)
	c.mu.Lock()
	defer c.mu.Unlock()
	span := c.ledger.take()
	span.NewWindow = span.NewWindow || c.options.Duration == 0
	return span
}

// Stop closes the window. What it counted can still be collected.
func (c *Counters) Stop() {
	c.stop()
	c.running.Wait()
	c.read(true)
}
