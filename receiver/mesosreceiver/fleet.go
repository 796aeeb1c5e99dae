package mesosreceiver

import (
	"context"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/series"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// fleet is the agents that are polled, each by a goroutine of its own.
type fleet struct {
	interval  time.Duration
	local     target.Host
	clients   *clients
	lanes     lanes
	telemetry *telemetry
	// writer is copied for each agent.
	writer  series.Writer
	running sync.WaitGroup

	// mu guards agents against readers. Only sync changes it.
	mu     sync.Mutex
	agents map[string]*agent
}

// follow keeps the agents in step with the master's. While that fails, they stay as they are.
func (f *fleet) follow(ctx context.Context, master *mesos.Master) {
	ticker := time.NewTicker(f.interval)
	defer ticker.Stop()
	requests := f.telemetry.requestsTo(master.URL, "master")
	for {
		if requests.due() {
			roster, err := master.Roster(ctx)
			if requests.report(ctx, f.clients.explain(err, master.Asked()), roster.Faults); err == nil {
				f.sync(ctx, roster)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// sync goes by address: a master can list one machine under its old id and its new one.
func (f *fleet) sync(ctx context.Context, roster mesos.Roster) {
	listed := make(map[string]mesos.Agent, len(roster.Agents))
	for _, entry := range roster.Agents {
		listed[addressOf(entry.URL)] = entry
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for address, a := range f.agents {
		if _, stays := listed[address]; !stays && !roster.Recovering[a.listed.Load().ID] {
			a.dismiss()
			// It keeps its place until its series have ended, or they could end a successor's.
			if a.gone.Load() {
				delete(f.agents, address)
			}
		}
	}
	for address, entry := range listed {
		a := f.agents[address]
		if a != nil && !a.gone.Load() {
			a.listed.Store(&entry)
			continue
		}
		if a == nil && len(f.agents) >= mesos.MaxItems {
			f.telemetry.drop("limit", 1)
			continue
		}
		a = newAgent(f, entry)
		polling, dismiss := context.WithCancel(ctx)
		f.agents[address], a.dismiss = a, dismiss
		f.running.Go(func() {
			defer dismiss()
			if a.run(polling); ctx.Err() == nil {
				a.tasks.end(time.Now())
			}
			a.gone.Store(true)
		})
	}
}

// health lists the agents that have been asked, by URL.
func (f *fleet) health() map[string]bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	up := make(map[string]bool, len(f.agents))
	for _, a := range f.agents {
		if a.asked.Load() && !a.gone.Load() {
			up[a.statistics.server] = a.up.Load()
		}
	}
	return up
}
