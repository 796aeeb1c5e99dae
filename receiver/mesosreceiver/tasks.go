package mesosreceiver

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/identity"
	"github.com/otelcol-perf/otelcol-perf/internal/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/series"
)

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
	// start is when the agent's counters began, as far as is known, and cpu is their last sum.
	start time.Time
	cpu   float64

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

// isNew reports whether an executor has started, or started again under the same id.
func (ts *tasks) isNew(key mesos.Key, s *mesos.Statistics) bool {
	t := ts.known[key]
	return t == nil || t.isReset(s)
}

func (t *task) isReset(s *mesos.Statistics) bool {
	return s.CPUUser.Known && s.CPUSystem.Known && s.CPUUser.Value+s.CPUSystem.Value < t.cpu
}

// write ends the tasks that usage does not have. labels is asked for new tasks, and for all if they may be renamed.
func (ts *tasks) write(usage mesos.Usage, at time.Time, renamed bool, labels func(mesos.Key) map[string]string) {
	for key, t := range ts.known {
		if usage.Executors[key] == nil {
			ts.writer.End(t.resource, at)
			delete(ts.known, key)
		}
	}
	if ts.known == nil {
		ts.known = map[mesos.Key]*task{}
	}
	// What was not there at the last poll has started since. Of what the first poll finds, that is not known.
	start := cmp.Or(ts.last, at)
	var points []series.Point
	for key, s := range usage.Executors {
		t := ts.known[key]
		if t == nil {
			t = &task{resource: series.NewResource(labels(key)), start: start, eventsStart: start}
			ts.known[key] = t
		} else if renamed {
			ts.rename(t, labels(key), at)
		}
		if t.isReset(s) {
			t.start = start
		}
		if s.CPUUser.Known && s.CPUSystem.Known {
			t.cpu = s.CPUUser.Value + s.CPUSystem.Value
		}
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
	if old, had := t.resource.Attributes.Get(identity.MesosContainerID); had && !slices.Contains([]string{"", old.Str()}, labels[identity.MesosContainerID]) {
		t.start, t.eventsStart, t.events = ts.last, ts.last, nil
	}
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
