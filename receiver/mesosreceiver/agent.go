package mesosreceiver

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target/identity"
)

// namesLast is for how many polls the state is trusted while no executor is new. It is several times the size of the statistics.
const namesLast = 8

// agent polls one Mesos agent.
type agent struct {
	fleet   *fleet
	dismiss context.CancelFunc
	// listed is what the configuration or the master says of it.
	listed          atomic.Pointer[mesos.Agent]
	asked, up, gone atomic.Bool

	client            mesos.Client
	host              target.Host
	statistics, state *requests
	tasks             tasks

	// self and executors are from the last state, which is good for namesLeft more polls.
	self      mesos.Agent
	executors map[mesos.Key]mesos.Executor
	namesLeft int
}

func newAgent(f *fleet, listed mesos.Agent) *agent {
	a := &agent{
		fleet: f, client: mesos.Client{API: f.clients.connect(listed.URL)}, tasks: tasks{writer: f.writer},
		statistics: f.telemetry.requestsTo(listed.URL, "statistics"), state: f.telemetry.requestsTo(listed.URL, "state"),
	}
	a.listed.Store(&listed)
	// A remote agent's tasks are the same instances whichever collector polls them.
	a.host = f.local.Reaching(listed.URL.Hostname())
	return a
}

func (a *agent) run(ctx context.Context) {
	ticker := time.NewTicker(a.fleet.interval)
	defer ticker.Stop()
	for {
		if began := time.Now(); a.statistics.due() {
			if a.poll(ctx); ctx.Err() == nil && !a.statistics.failing() {
				a.fleet.telemetry.drop("late", int(time.Since(began)/a.fleet.interval))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (a *agent) poll(ctx context.Context) {
	var usage mesos.Usage
	var err error
	var at time.Time
	var renamed bool
	a.fleet.lanes.run(ctx, a.statistics.failing(), func() {
		usage, err = a.client.Usage(ctx)
		at = time.Now()
		a.statistics.report(ctx, a.fleet.clients.explain(err, a.listed.Load().URL), usage.Faults)
		a.up.Store(err == nil)
		a.asked.Store(true)
		if a.namesLeft--; err == nil && a.state.due() && a.needsNames(usage) {
			renamed = a.readNames(ctx)
		}
	}, func() {
		switch {
		case ctx.Err() != nil:
		case err != nil:
			// It may come back as another agent. Until then its last values must not pass for current ones.
			a.namesLeft = 0
			a.tasks.end(at)
		default:
			a.tasks.endMissing(usage, at, a.executors)
			a.tasks.write(usage, at, renamed, a.labels)
		}
	})
}

func (a *agent) needsNames(usage mesos.Usage) bool {
	for key, statistics := range usage.Executors {
		if _, named := a.executors[key]; !named || a.namesLeft <= 0 || a.tasks.mayBeNew(key, statistics) {
			return true
		}
	}
	return false
}

// readNames keeps the last names if it fails.
func (a *agent) readNames(ctx context.Context) bool {
	state, err := a.client.State(ctx)
	if a.state.report(ctx, a.fleet.clients.explain(err, a.listed.Load().URL), state.Faults); err != nil {
		a.namesLeft = 0
		return false
	}
	a.self, a.namesLeft = mesos.Agent{ID: state.ID, PID: state.PID, Hostname: state.Hostname}, namesLast
	executors := map[mesos.Key]mesos.Executor{}
	for _, e := range state.Executors {
		e.Nested = nil
		if !e.Completed {
			executors[e.Key] = e
		} else if last, known := a.executors[e.Key]; known && last.Container == e.Container && executors[e.Key].Container == "" {
			// It has ended since it gave its statistics, and keeps its names for that last point.
			executors[e.Key] = last
		}
	}
	a.executors = executors
	return true
}

// labels gives an executor that the state does not have its ids alone.
func (a *agent) labels(key mesos.Key) map[string]string {
	e, listed := a.executors[key], a.listed.Load()
	e.Key = key
	labels := e.Attributes(cmp.Or(a.self.ID, listed.ID), e.Task)
	labels[target.HostName] = cmp.Or(a.self.Hostname, listed.Hostname, a.host.Name)
	// The id leaves out all that comes from the state, which may be late or forbidden.
	labels[target.ServiceInstanceID] = a.host.InstanceID(fmt.Sprintf("%q %q %q", addressOf(listed.URL), key.Framework, key.Executor))
	if pid := cmp.Or(a.self.PID, listed.PID); pid != "" {
		labels[mesos.AgentPID] = pid
	}
	if e.Container != "" {
		labels[identity.MesosContainerID] = e.Container
	}
	return labels
}
