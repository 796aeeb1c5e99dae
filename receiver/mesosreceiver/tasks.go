package mesosreceiver

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/series"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target/identity"
)

// An agent leaves out an executor whose statistics it failed to read. So one that is
// missing is kept for keptPolls, or for keptPollsIfListed while the state has it.
const keptPolls, keptPollsIfListed = 4, 240

// tasks turns one agent's statistics into series.
type tasks struct {
	writer series.Writer
	known  map[mesos.Key]*task
	// last is when they were last written.
	last time.Time
}

// task is an executor's container, which is all that an agent measures.
type task struct {
	resource *series.Resource
	// container is its last known id, and missed counts the replies since the last that had it.
	container string
	missed    int
	// start is when the agent's counters began, as far as is known.
	start  time.Time
	totals totals

	// The totals of perf's windows are ours, and began at eventsStart. window is the timestamp of the last one added.
	events      []eventTotal
	eventsStart time.Time
	window      float64
}

type eventTotal struct {
	name            string
	countID, timeID series.ID
	count, seconds  float64
}

// mayBeNew reports whether an executor has started, or may have started again under the same id. Only the state can tell.
func (ts *tasks) mayBeNew(key mesos.Key, s *mesos.Statistics) bool {
	t := ts.known[key]
	return t == nil || t.missed > 0 || t.totals.fell(s)
}

// endMissing ends the series of the tasks that usage does not have.
func (ts *tasks) endMissing(usage mesos.Usage, at time.Time, listed map[mesos.Key]mesos.Executor) {
	for key, t := range ts.known {
		if usage.Executors[key] != nil {
			t.missed = 0
			continue
		}
		ts.writer.End(t.resource, at)
		t.missed++
		if _, isListed := listed[key]; t.missed > keptPollsIfListed || t.missed > keptPolls && !isListed {
			delete(ts.known, key)
		}
	}
}

// write asks labels for new tasks, and for all if they may be renamed.
func (ts *tasks) write(usage mesos.Usage, at time.Time, renamed bool, labels func(mesos.Key) map[string]string) {
	if ts.known == nil {
		ts.known = map[mesos.Key]*task{}
	}
	// What was not there at the last poll has started since. Of what the first poll finds, that is not known.
	start := cmp.Or(ts.last, at)
	var points []series.Point
	for key, s := range usage.Executors {
		t := ts.known[key]
		if t == nil {
			names := labels(key)
			t = &task{resource: series.NewResource(names), container: names[identity.MesosContainerID], start: start, eventsStart: start}
			ts.known[key] = t
		} else if renamed {
			ts.rename(t, labels(key), at)
		}
		t.totals.carry(s)
		t.add(s.Perf)
		points = t.appendEvents(appendStatistics(points[:0], s, t.start))
		ts.writer.Write(t.resource, points, at)
	}
	ts.last = at
	ts.writer.Flush()
}

func (ts *tasks) rename(t *task, labels map[string]string, at time.Time) {
	same := t.resource.Attributes.Len() == len(labels)
	for key, value := range t.resource.Attributes.All() {
		same = same && labels[key] == value.Str()
	}
	if same {
		return
	}
	container := cmp.Or(labels[identity.MesosContainerID], t.container)
	if t.container != "" && container != t.container {
		t.start, t.totals, t.eventsStart, t.events = ts.last, totals{}, ts.last, nil
	}
	t.container = container
	// Just before, since a backend that goes by job and instance may take both resources for one.
	ts.writer.End(t.resource, at.Add(-time.Millisecond))
	t.resource = series.NewResource(labels)
}

// end ends every series. The totals are kept, so that they go on if the agent comes back.
func (ts *tasks) end(at time.Time) {
	for _, t := range ts.known {
		ts.writer.End(t.resource, at)
	}
	ts.writer.Flush()
}

// add counts a window once, however often the agent repeats it.
func (t *task) add(w mesos.Window) {
	if len(w.Counts) == 0 || w.Timestamp == t.window {
		return
	}
	t.window = w.Timestamp
	for _, c := range w.Counts {
		i := slices.IndexFunc(t.events, func(e eventTotal) bool { return e.name == c.Event })
		if i < 0 {
			i, t.events = len(t.events), append(t.events, eventTotal{name: c.Event, countID: eventCount.With(c.Event), timeID: eventTime.With(c.Event)})
		}
		e := &t.events[i]
		e.count, e.seconds = min(e.count+c.Value, mesos.MaxFigure), e.seconds+w.Duration
	}
}

func (t *task) appendEvents(points []series.Point) []series.Point {
	for _, e := range t.events {
		points = append(points, series.Point{ID: e.countID, Value: e.count, Start: t.eventsStart})
	}
	for _, e := range t.events {
		points = append(points, series.Point{ID: e.timeID, Value: e.seconds, Start: t.eventsStart})
	}
	return points
}
