//go:build linux && (amd64 || arm64)

package sampler

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
)

// drain takes in the samples and side-band records that are waiting, in time order.
func (p *Pool) drain() {
	horizon := p.events.Poll()
	reached := horizon
	for {
		ok, err := p.program.Read(&p.record)
		p.current.fail(err)
		if !ok || err != nil {
			break
		}
		if p.record.Kind == bpf.CgroupCreated {
			p.options.Discovery.Created(p.record.Cgroup)
			continue
		} else if p.record.Kind == bpf.CgroupRemoved {
			p.options.Discovery.Removed(p.record.Cgroup.ID)
			continue
		}
		s := &p.record.Sample
		if s.Time <= horizon {
			p.take(s)
			continue
		}
		// This sample came during the drain. It is the last, or a busy machine would never let go of the lock.
		p.events.Poll()
		p.take(s)
		reached = s.Time
		break
	}
	p.advance(reached)
	p.processes.Expire(reached)
	if p.current.Table.Load() >= 0.5 {
		select {
		case p.filling <- struct{}{}:
		default:
		}
	}
}

func (p *Pool) advance(until uint64) {
	for r := p.events.Next(until); r != nil; r = p.events.Next(until) {
		p.processes.Apply(r)
	}
}

// take is the per-sample path. Only the first sample of a cgroup, a process or a function makes system calls.
func (p *Pool) take(s *bpf.Sample) {
	p.advance(s.Time)
	interval := p.current
	c := p.resolve(s)
	if c == nil {
		interval.Lost.UnknownCgroup++
		return
	}
	// Without a policy the sample is only filtered later, so a failure here loses nothing.
	_ = p.policies.learn(s.PolicyKey, c, p.options.Discovery.Mounts().IsV1())
	if c.Target == nil {
		return
	}
	if interval.Table.Load() >= 1 {
		interval.Lost.TableFull++
		return
	}
	stack := p.walker.Walk(s)
	if stack.Hints != s.Hints {
		p.hints.learn(s.ProcessKey, stack.Process, stack.Hints)
	}
	interval.Table.Add(aggregate.Task{Target: c.Target, PID: s.PID, ThreadName: s.ThreadName, Executable: stack.Executable}, stack.Frames, s.Period)
	interval.Counted++
	interval.Ends[stack.End]++
}

// resolve scans the tree again if an unknown cgroup may be one whose report was lost.
func (p *Pool) resolve(s *bpf.Sample) *target.Cgroup {
	discovery := p.options.Discovery
	c, allKnown := discovery.Resolve(s.Cgroups)
	if !allKnown && s.Time >= p.nextLossRead {
		if !p.rescanAfterLoss() {
			p.nextLossRead = perf.Now() + uint64(100*time.Millisecond)
		}
		c, allKnown = discovery.Resolve(s.Cgroups)
	}
	if !allKnown {
		return nil // on v1 the unknown one may be the most specific, or excluded
	}
	return c
}

func (p *Pool) rescanAfterLoss() bool {
	losses, err := p.program.Losses()
	if err != nil || losses.CgroupEvents == p.ringLosses.CgroupEvents {
		return false
	}
	if err := p.options.Discovery.Scan(); err != nil {
		p.current.fail(err)
		return false
	}
	p.current.CgroupEventsLost += losses.CgroupEvents - p.ringLosses.CgroupEvents
	p.ringLosses.CgroupEvents = losses.CgroupEvents
	return true
}
