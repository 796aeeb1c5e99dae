//go:build linux && (amd64 || arm64)

package sampler

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// drain takes in the samples and side-band records that are waiting, in time order.
func (p *Pool) drain() {
	p.program.Population.PauseIfTooDeep()
	horizon := p.events.Poll()
	p.skipSuspension()
	reached := horizon
	for reached == horizon {
		ok, err := p.program.Read(&p.record)
		p.current.fail(err)
		if !ok || err != nil {
			break
		}
		at := p.record.Time()
		if at > horizon {
			// This record came during the drain. It is the last, or a busy machine would never let go of the lock.
			p.events.Poll()
			reached = at
		}
		p.skipOverflow(at)
		p.note(&p.record)
	}
	p.skipOverflow(reached)
	p.reached = reached
	p.advance(reached)
	p.processes.Expire(reached)
	if p.current.Table.Load() >= 0.5 || len(p.timeline.gaps) >= maxGaps/2 || len(p.lifetimes) >= maxLifetimes/2 {
		select {
		case p.filling <- struct{}{}:
		default:
		}
	}
}

func (p *Pool) note(r *bpf.Record) {
	switch r.Kind {
	case bpf.Sampled:
		p.take(&r.Sample)
	case bpf.PopulationChanged:
		p.notePopulation(r.Population)
	case bpf.CgroupCreated:
		p.options.Discovery.Created(r.Cgroup)
	case bpf.CgroupRemoved:
		p.options.Discovery.Removed(r.Cgroup.ID)
	case bpf.Resumed:
		p.resume(r.Sleep)
	case bpf.LedgerClosed:
		p.ledgerClosed(r.Ledger)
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
	interval, c := p.current, p.admit(s)
	if c == nil {
		if s.Sleeper != 0 {
			p.decline(s)
		}
		return
	}
	stack := p.languages.Extend(s, p.walker.Walk(s), interval.Table)
	for _, note := range stack.Notes {
		p.member(c.Target).note(note, s.Time)
	}
	if stack.Hints != s.Hints {
		p.hints.learn(s.ProcessKey, stack.Process, stack.Hints)
	}
	task := aggregate.Task{Target: c.Target, Sampler: uint8(s.Sampler), PID: s.PID, ThreadName: s.ThreadName, Executable: stack.Executable, Labels: stack.Labels}
	if s.Sleeper != 0 {
		p.follow(s, task, c, stack.End)
		return
	}
	task.Span = p.timeline.spanAt(s.Time)
	p.lifetimes.sampled(c.Target, s.Time)
	interval.Table.Add(task, stack.Frames, 1, s.Weight)
	interval.count(stack.End)
	if p.profiled != nil && p.samplers[s.Sampler].Event == event.CPUClock {
		p.profiled[c.Target] += time.Duration(s.Weight)
	}
}

// replaced reports whether /proc may show another program than the sample in hand was of.
// With no records to go by, an exec shows only in the thread's name.
func (p *Pool) replaced(pid uint32) bool {
	if !p.events.Ignoring() {
		return p.events.Replaced(pid)
	}
	s := &p.record.Sample
	name, _ := os.ReadFile(fmt.Sprintf("%s/%d/task/%d/comm", p.options.Proc, pid, s.TID)) // one that has gone has none
	return string(name) != unix.ByteSliceToString(s.ThreadName[:])+"\n"
}

// admit returns the sample's cgroup, or nil if the sample is not wanted or is lost.
func (p *Pool) admit(s *bpf.Sample) *target.Cgroup {
	c := p.resolve(s)
	if c == nil {
		if p.tally.CgroupEventsLost > 0 || !p.options.Discovery.UnknownIsOutside() {
			p.current.Lost.UnknownCgroup++
		}
		return nil
	}
	// Without a policy the sample is only filtered later, so a failure here loses nothing.
	if _ = p.policies.learn(s.PolicyKey, c, s.Cgroups...); c.Target == nil {
		return nil
	}
	m := p.member(c.Target)
	// Until then, the first off-CPU sampler stands in for whichever is the target's.
	for i := 0; s.Sleeper != 0 && !m.takes(s.Sampler) && i < len(p.samplers); i++ {
		if p.samplers[i].Event == event.OffCPU {
			s.Sampler = i
		}
	}
	if !m.takes(s.Sampler) || !p.observing(s) {
		return nil
	}
	return c
}

// resolve scans the tree again if an unknown cgroup may be one whose report was lost, or never came.
func (p *Pool) resolve(s *bpf.Sample) *target.Cgroup {
	discovery := p.options.Discovery
	c, allKnown := discovery.Resolve(s.Cgroups)
	if !allKnown && s.Time >= p.nextLossRead {
		if !p.rescanAfterLoss() {
			p.current.fail(discovery.ScanForUnknown())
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
	tally, err := p.program.Tally()
	if err != nil || tally.CgroupEventsLost == p.tally.CgroupEventsLost {
		return false
	}
	if err := p.options.Discovery.Scan(); err != nil {
		p.current.fail(err)
		return false
	}
	p.current.CgroupEventsLost += tally.CgroupEventsLost - p.tally.CgroupEventsLost
	p.tally.CgroupEventsLost = tally.CgroupEventsLost
	return true
}
