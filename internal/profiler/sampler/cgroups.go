//go:build linux && (amd64 || arm64)

package sampler

import (
	"errors"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// cgroups keeps the Discovery in step with the kernel's reports of cgroups, and finds each sample's.
type cgroups struct {
	root      string
	discovery *target.Discovery
	program   *bpf.Program
	// eventsLost is the kernel's count as of the last scan, and nextScan the earliest time for another.
	eventsLost, nextScan uint64
}

// start scans after the kernel has started to report cgroups, so that none falls between the two.
func (cs *cgroups) start(roster *roster) error {
	if err := errors.Join(cs.discovery.Scan(), cs.resumePopulation()); err != nil {
		return err
	}
	mounts := cs.discovery.Mounts()
	if mounts.IsV1() {
		return nil
	}
	root := mounts.Hierarchies[0].Root
	return roster.policies.learn(uint64(root), cs.discovery.Lookup(root))
}

func (cs *cgroups) note(interval *Interval, record *bpf.Record) {
	switch record.Kind {
	case bpf.PopulationChanged:
		interval.notePopulation(cs.discovery.RootedAt(record.Population.Cgroup), record.Population)
	case bpf.CgroupCreated:
		cs.discovery.Created(record.Cgroup)
	case bpf.CgroupRemoved:
		cs.discovery.Removed(record.Cgroup.ID)
	}
}

// resolve returns a sample's cgroup, or nil. It scans the tree again if an unknown cgroup may be one whose report was lost, or never came.
func (cs *cgroups) resolve(interval *Interval, s *bpf.Sample) *target.Cgroup {
	c, allKnown := cs.discovery.Resolve(s.Cgroups)
	if !allKnown && s.Time >= cs.nextScan {
		if !cs.rescanAfterLoss(interval) {
			interval.fail(cs.discovery.ScanForUnknown())
			cs.nextScan = perf.Now() + uint64(100*time.Millisecond)
		}
		c, allKnown = cs.discovery.Resolve(s.Cgroups)
	}
	// On v1 an unknown one may be the most specific, or excluded.
	if allKnown && c != nil {
		return c
	}
	if cs.eventsLost > 0 || !cs.discovery.UnknownIsOutside() {
		interval.Lost.UnknownCgroup++
	}
	return nil
}

func (cs *cgroups) rescanAfterLoss(interval *Interval) bool {
	tally, err := cs.program.Tally()
	if err != nil || tally.CgroupEventsLost == cs.eventsLost {
		return false
	}
	if err := cs.discovery.Scan(); err != nil {
		interval.fail(err)
		return false
	}
	interval.CgroupEventsLost += tally.CgroupEventsLost - cs.eventsLost
	cs.eventsLost = tally.CgroupEventsLost
	return true
}

func (cs *cgroups) resumePopulation() error {
	return cs.program.Population.Resume(func(anyMade bool) bool {
		// Every hierarchy counts, also one that defines no targets.
		mounts, err := cgroup.FindMounts(cs.root)
		if err != nil {
			mounts = cs.discovery.Mounts()
		}
		// One that was made outside the mounted part of the tree cannot be seen to go.
		return (!anyMade || mounts.IsWhole()) && !mounts.IsDeeperThan(bpf.MaxCgroupDepth)
	})
}

// Population is the hook at which the kernel says that a cgroup has filled or emptied.
func (p *Pool) Population() *bpf.PopulationHook { return p.reader.program.Population }

// ResumePopulation ends a pause of that hook, unless a cgroup is still nested too deep for it.
func (p *Pool) ResumePopulation() error { return p.reader.cgroups.resumePopulation() }

// CatchUp takes in all that the kernel has reported, so that Discovery knows every cgroup.
func (p *Pool) CatchUp() {
	r := p.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	r.drainWithinBudget()
	r.cgroups.rescanAfterLoss(r.current)
}

// Profiled returns the CPU time that has gone into each target's profiles since the last call.
func (p *Pool) Profiled() map[*target.Target]time.Duration {
	p.CatchUp()
	return p.takeProfiled()
}
