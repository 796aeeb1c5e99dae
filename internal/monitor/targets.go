//go:build linux && (amd64 || arm64)

package monitor

import (
	"cmp"
	"maps"
	"path"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/cgstat"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/counter"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/series"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/sampler"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
)

const (
	// targetBytes is a target's state with its resource, and eventBytes what each counter adds.
	targetBytes, eventBytes = 2816, 64
	// A new target that has not run is looked into at each collection for this long. Scans find it after that.
	lookForIdle = time.Minute
	// endBefore puts a series' end before the first point of one that takes its place, also in milliseconds.
	endBefore = time.Millisecond

	settingsAtOnce, mostSettingsTurns = 100, 6
)

// Options configure Targets.
type Options struct {
	// Root is where the host's /sys is mounted.
	Root      string
	Discovery *target.Discovery
	Pool      *sampler.Pool
	// Counters is nil if there are no Events.
	Counters *counter.Counters
	Events   []event.Event
	// Starved is told of an event that got no counter at all since the last collection.
	Starved func(event.Event)
	// AwaitNames gives new targets a moment to get their names.
	AwaitNames func()
	// Bytes limits the state. Targets past it have no metrics.
	Bytes int
}

// Dropped counts what one collection left out.
type Dropped struct {
	// Targets and Processes were past the memory budget, and Disks past the limit for one target.
	Targets, Processes, Disks uint64
	// Counts is how often a cgroup's events found no room in the kernel.
	Counts uint64
	// Stuck is the processes whose files did not answer.
	Stuck uint64
}

// Targets makes the metrics of whole targets. Only Vitals is safe for concurrent use.
type Targets struct {
	options Options
	reader  cgstat.Reader
	census  censusPace
	layout  layout

	states map[*target.Target]*state
	// ended is those that the last collection ended. Their last instants are counted after that.
	ended map[*target.Target]bool
	// started is when counting began, and last the time of the last collection.
	started, last time.Time
	collections   int

	// vitalsMu guards observed, and the vitals of every state.
	vitalsMu sync.Mutex
	observed []*state
}

type state struct {
	target   *target.Target
	resource *series.Resource
	revision uint64

	source *cgstat.Source
	// since is when the statistics' totals began, or else when they were first read.
	since time.Time
	stats cgstat.Stats
	// used is the CPU seconds since the last collection, or negative if that is not known.
	used   float64
	totals []counter.Total
	vitals vitals
}

// NewTargets returns Targets that have yet to be collected.
func NewTargets(options Options) *Targets {
	return &Targets{
		options: options, reader: cgstat.Reader{Root: options.Root, Mounts: options.Discovery.Mounts()}, layout: newLayout(options.Root, options.Events),
		states: map[*target.Target]*state{}, started: time.Now(),
	}
}

// Bytes is the memory that the state holds.
func (m *Targets) Bytes() int {
	return len(m.states) * (targetBytes + eventBytes*len(m.options.Events))
}

// Collect writes a point for each series of each target, and ends those of the targets that are gone.
func (m *Targets) Collect(w *series.Writer) (dropped Dropped) {
	m.options.Pool.CatchUp()
	m.options.Discovery.FindIdle(m.last.Add(-lookForIdle))
	var span counter.Span
	if m.options.Counters != nil {
		span = m.options.Counters.Collect()
	}
	// Any target that turns up during the wait is left for the next collection.
	targets := m.options.Discovery.Targets()
	m.options.AwaitNames()
	living, gone := m.sync(slices.DeleteFunc(targets, (*target.Target).Excluded), span, &dropped)
	m.census.bind(m.options.Discovery, living)

	// All are read before any is sent, since sending can be slow, and coverage compares the two.
	profiled, now := withDescendants(m.options.Pool.Profiled()), time.Now()
	m.refreshSettings(living)
	m.reader.Begin()
	for _, s := range living {
		m.readStatistics(s, now)
		dropped.Disks += uint64(s.stats.DisksDropped)
	}
	m.reader.End()
	m.options.Pool.CatchUp()
	m.end(w, gone, &span, now)
	cpus, _ := perf.OnlineCPUs(m.options.Root) // sampling reports that failure
	for _, s := range living {
		if revision := s.target.Revision(); revision != s.revision {
			w.End(s.resource, now.Add(-endBefore))
			s.revision, s.resource = revision, series.NewResource(s.target.Labels())
		}
		if s.count(&span); s.target.Gone() { // what was read may be its successor's
			s.stats, s.used = cgstat.Stats{}, -1
		}
		points, covered := m.layout.points(s, m.started), float64(unknown)
		// With less than one sample's worth of CPU time, the ratio would be chance.
		if period := m.options.Pool.CPUPeriod(s.target); period > 0 && s.used >= period.Seconds() {
			covered = profiled[s.target.Path()].Seconds() / s.used
			points = append(points, series.Point{ID: coverage, Value: covered})
		}
		m.observe(s, covered, cmp.Or(len(cpus), runtime.NumCPU()), now)
		w.Write(s.resource, points, now)
	}
	m.vitalsMu.Lock()
	m.observed = living
	m.vitalsMu.Unlock()
	w.Flush()
	for i, starved := range span.Starved {
		if starved {
			m.options.Starved(m.options.Events[i])
		}
	}
	m.last, dropped.Counts = now, span.Dropped
	return dropped
}

// end gives each its last counts. Those of one path are one series to a backend, so their times follow each other.
func (m *Targets) end(w *series.Writer, gone []*state, span *counter.Span, now time.Time) {
	for i, s := range gone {
		at := now.Add(-endBefore)
		for j := i + 1; j < len(gone) && gone[j].target.Path() == s.target.Path(); j++ {
			at = at.Add(-2 * endBefore)
		}
		if s.stats = (cgstat.Stats{}); span.Credits[s.target] != nil && !s.target.Excluded() {
			s.count(span)
			w.Write(s.resource, m.layout.points(s, m.started), at.Add(-endBefore))
		}
		w.End(s.resource, at)
	}
}

// sync returns the living in the order of their paths, so that each is read at the same point of every collection.
func (m *Targets) sync(targets []*target.Target, span counter.Span, dropped *Dropped) (living, gone []*state) {
	old := m.states
	m.states = make(map[*target.Target]*state, len(old))
	for _, t := range targets {
		if s := old[t]; s != nil {
			m.states[t] = s
			delete(old, t)
		}
	}
	for _, t := range targets {
		if m.states[t] == nil && m.Bytes()+targetBytes > m.options.Bytes {
			dropped.Targets++
		} else if m.states[t] == nil {
			m.states[t] = m.newState(t)
		}
	}
	// A target can come and go between two collections.
	for t := range span.Credits {
		if m.states[t] == nil && old[t] == nil && !m.ended[t] && !t.Excluded() && dropped.Targets == 0 {
			old[t] = m.newState(t)
		}
	}
	m.ended = map[*target.Target]bool{}
	for t := range old {
		m.ended[t] = true
	}
	byPath := func(a, b *state) int {
		return cmp.Or(cmp.Compare(a.target.Path(), b.target.Path()), a.target.Found().Compare(b.target.Found()))
	}
	return slices.SortedFunc(maps.Values(m.states), byPath), slices.SortedFunc(maps.Values(old), byPath)
}

func (m *Targets) newState(t *target.Target) *state {
	m.census.due = true
	return &state{
		target: t, revision: t.Revision(), resource: series.NewResource(t.Labels()),
		source: cgstat.NewSource(t.Path()), since: t.Born(), totals: make([]counter.Total, len(m.options.Events)),
	}
}

// refreshSettings takes turns where there are many targets, since limits are a third of their files and seldom change.
func (m *Targets) refreshSettings(living []*state) {
	turns := min(len(living)/settingsAtOnce+1, mostSettingsTurns)
	m.collections++
	for i := m.collections % turns; i < len(living); i += turns {
		living[i].source.Forget()
	}
}

func (m *Targets) readStatistics(s *state, now time.Time) {
	before, hadBefore := s.stats.Get(cgstat.CPUTotal)
	// A target that is newer than the last collection has been profiled from its first instant.
	hadBefore = hadBefore || !m.last.IsZero() && s.target.Born().After(m.last)
	if s.since.IsZero() {
		s.since = now
	}
	s.stats = m.reader.Read(s.source)
	after, hasAfter := s.stats.Get(cgstat.CPUTotal)
	if s.used = after - before; !hadBefore || !hasAfter {
		s.used = -1
	}
}

func (s *state) count(span *counter.Span) {
	open := span.Open
	if born := s.target.Born(); !born.IsZero() {
		open = max(min(open, span.End.Sub(born)), 0)
	}
	for i := range span.Has {
		if credit, known := span.Credit(s.target, i); known {
			s.totals[i].Add(credit, open, span.NewWindow)
		}
	}
}

// withDescendants adds each target's time to every path above it, as the kernel does with a cgroup's.
func withDescendants(profiled map[*target.Target]time.Duration) map[string]time.Duration {
	byPath := make(map[string]time.Duration, len(profiled))
	for t, spent := range profiled {
		for at := t.Path(); at != "/"; at = path.Dir(at) {
			byPath[at] += spent
		}
		byPath["/"] += spent
	}
	return byPath
}
