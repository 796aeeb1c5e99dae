// Package mesos names containers from the state of the Mesos agent on this node.
package mesos

import (
	"context"
	"fmt"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
)

const (
	// The agent writes its state in the actor that also launches tasks, so it is asked sparingly.
	soonest, every = 500 * time.Millisecond, 30 * time.Second
	// maxWithCompleted keeps an agent's long history from crowding running containers out of the feed.
	maxWithCompleted = 8000
)

type source struct{ client mesos.Client }

// New returns the source that asks the agent behind client.
func New(client *apiclient.Client) naming.Source { return &source{mesos.Client{API: client}} }

func (*source) Claim(s naming.Subject) naming.Key { return s.Key(naming.ByMesosContainer) }

// Watch never returns ErrAbsent: it runs only once a Mesos container has been found, so there should be an agent.
func (s *source) Watch(ctx context.Context, feed naming.Feed) error {
	return feed.Poll(ctx, soonest, every, func() error {
		state, err := s.client.State(ctx)
		if err != nil {
			return err
		}
		for _, fault := range state.Faults.Named {
			feed.Warn(fault)
		}
		entries, complete := entriesOf(state)
		if !complete || state.Faults.Excess > 0 {
			feed.Warn(fmt.Errorf("the agent lists over %d containers: some keep their ids, completed ones first", maxWithCompleted))
		}
		feed.Publish(entries)
		return nil
	})
}

// entriesOf includes completed executors, since a short task can end before it is asked for.
func entriesOf(state mesos.State) (entries map[naming.Key]naming.Entry, complete bool) {
	entries = map[naming.Key]naming.Entry{}
	for _, e := range state.Executors {
		if e.Completed && len(entries)+len(e.Nested) >= maxWithCompleted {
			return entries, false
		}
		add := func(container, task string) {
			key := naming.Key{Kind: naming.ByMesosContainer, ID: container}
			if _, taken := entries[key]; !taken && container != "" {
				entries[key] = naming.Entry{Attributes: e.Attributes(state.ID, task)}
			}
		}
		add(e.Container, e.Task)
		for container, task := range e.Nested {
			add(container, task)
		}
	}
	return entries, true
}
