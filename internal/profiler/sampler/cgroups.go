//go:build linux && (amd64 || arm64)

package sampler

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/watch"
)

// cgroups finds each sample's cgroup, and puts the watcher's changes in their place among the samples.
type cgroups struct {
	watcher *watch.Watcher
	// changes are those that the reader has yet to reach, in time order.
	changes []watch.Change
}

// start gives the root of the mounted v2 tree a policy, by which the kernel knows what lies outside it.
func (cs *cgroups) start(roster *roster) error {
	discovery := cs.watcher.Discovery()
	mounts := discovery.Mounts()
	if mounts.IsV1() {
		return nil
	}
	root := mounts.Hierarchies[0].Root
	return roster.policies.learn(uint64(root), discovery.Lookup(root))
}

// poll learns of all that has happened to cgroups until now.
func (cs *cgroups) poll() { cs.changes = append(cs.changes, cs.watcher.TakeChanges()...) }

func (cs *cgroups) advance(interval *Interval, until uint64) {
	for len(cs.changes) > 0 && cs.changes[0].Time <= until {
		interval.notePopulation(cs.changes[0])
		cs.changes[0] = watch.Change{}
		cs.changes = cs.changes[1:]
	}
}

// resolve returns a sample's cgroup, or nil.
func (cs *cgroups) resolve(interval *Interval, s *bpf.Sample) *target.Cgroup {
	c, outside := cs.watcher.Resolve(s.Cgroups)
	if c == nil && !outside {
		interval.Lost.UnknownCgroup++
	}
	return c
}
