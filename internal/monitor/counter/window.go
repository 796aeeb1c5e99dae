//go:build linux && (amd64 || arm64)

package counter

import (
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
)

// window is one spell of counting. It shares nothing with the next, so that one which hangs can be left behind.
type window interface {
	read() (totals, error)
	forget(key uint64)
	close()
}

// totals is all that a window has counted since it opened.
type totals struct {
	open     time.Duration
	accounts []bpf.Account
	// has says which events the machine counts.
	has      []bool
	refusals uint64
	// times is the whole machine's, and is set if any event needs a counter.
	times []perf.Times
	// untimed is set where the kernel cannot tell each cgroup's missed time. The whole machine's then stands in.
	untimed bool
	// stale means that a CPU has come or gone, which takes a new window.
	stale bool
}

type kernelWindow struct {
	events *perf.Counters
	// counting is nil if the machine has none of the events.
	counting *bpf.Counting
	opened   time.Time
	// multiplexed is set if an event needs a counter, and untimed if BPF cannot see when it has one.
	multiplexed, untimed bool
}

func openKernelWindow(options Options) (window, error) {
	events, err := perf.OpenCounters(options.Root, options.Groups)
	if err != nil {
		return nil, err
	}
	options.Lacking(events.Lacks())
	w := &kernelWindow{events: events, opened: time.Now()}
	var timed, clocks uint64
	for i, e := range slices.Concat(options.Groups...) {
		if e.Kind != event.Software && events.Has()[i] || inMixedGroup(options.Groups, e) {
			timed |= 1 << i
		} else if e.IsClock() {
			clocks |= 1 << i
		}
	}
	if w.multiplexed = timed != 0; w.multiplexed && !bpf.CanTimeEvents() {
		timed, w.untimed = 0, true
	}
	if slices.Contains(events.Has(), true) {
		w.counting, err = bpf.Count(bpf.CountOptions{
			Mounts: options.Discovery.Mounts(), FDs: events.FDs, Timed: timed, Clocks: clocks, Bytes: options.Bytes / 3,
		})
		if err != nil {
			events.Close()
			return nil, err
		}
		w.opened = w.counting.Started()
	}
	return w, nil
}

// inMixedGroup finds the software events that wait for a counter with the rest of their group.
func inMixedGroup(groups []event.Group, e event.Event) bool {
	return e.Kind == event.Software && slices.ContainsFunc(groups, func(group event.Group) bool {
		return slices.Contains(group, e) && slices.ContainsFunc(group, func(other event.Event) bool { return other.Kind != event.Software })
	})
}

func (w *kernelWindow) read() (totals, error) {
	r := totals{stale: w.events.Stale(), has: w.events.Has(), open: time.Since(w.opened)}
	if w.counting == nil {
		return r, nil
	}
	if w.multiplexed {
		r.untimed, r.times = w.untimed, w.events.Times()
	}
	err := w.counting.Read(func(a bpf.Account) {
		r.accounts = append(r.accounts, bpf.Account{Key: a.Key, Cgroups: slices.Clone(a.Cgroups), Credits: slices.Clone(a.Credits)})
	})
	// The time spans all that was counted, so a slow read cannot show more than a CPU can do.
	r.open = time.Since(w.opened)
	if err == nil {
		r.refusals, err = w.counting.Refusals()
	}
	return r, err
}

func (w *kernelWindow) forget(key uint64) {
	_ = w.counting.Forget(key) // the key was there a moment ago, and only this deletes
}

func (w *kernelWindow) close() {
	if w.counting != nil {
		w.counting.Close()
	}
	w.events.Close()
}
