//go:build linux && (amd64 || arm64)

package sampler

import (
	"cmp"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// policies mirrors the kernel's map of what to do with each cgroup's samples.
// An entry is made at a cgroup's first sample, so idle cgroups take none.
type policies struct {
	program    *bpf.Program
	discovery  *target.Discovery
	samplersOf func(*target.Target) uint16
	set        map[uint64]decision
}

type decision struct {
	// cgroup says whose the samples are, and all is every cgroup that the key stands for.
	cgroup *target.Cgroup
	all    []*target.Cgroup
	policy bpf.Policy
}

// learn gives a key the policy of c. The ids are the cgroups that the key was made from.
func (ps *policies) learn(key uint64, c *target.Cgroup, ids ...cgroup.ID) error {
	if ps.set[key].cgroup != nil || len(ps.set) >= bpf.MaxPolicies {
		return nil
	}
	if c.ExcludedAt != nil && c.ExcludedAt != c && c.ID.IsV2() {
		// The kernel then turns away this cgroup's siblings by itself.
		if err := ps.learn(uint64(c.ExcludedAt.ID), c.ExcludedAt); err != nil {
			return err
		}
	}
	d := decision{cgroup: c, all: []*target.Cgroup{c}}
	for _, id := range ids {
		if other := ps.discovery.Lookup(id); other != nil && other != c {
			d.all = append(d.all, other)
		}
	}
	return ps.decide(key, d)
}

func (ps *policies) decide(key uint64, d decision) error {
	d.policy = bpf.Policy{ExcludesSubtree: d.cgroup.ExcludedAt != nil}
	if d.cgroup.Target != nil {
		d.policy.Samplers = ps.samplersOf(d.cgroup.Target)
	}
	if old, decided := ps.set[key]; decided && old.policy == d.policy {
		return nil
	}
	if err := ps.program.SetPolicy(key, d.policy); err != nil {
		return err
	}
	ps.set[key] = d
	return nil
}

// revise frees the entries of cgroups that are gone, and follows the targets whose samplers have changed.
func (ps *policies) revise() (err error) {
	for key, d := range ps.set {
		if !slices.ContainsFunc(d.all, (*target.Cgroup).Removed) {
			err = cmp.Or(err, ps.decide(key, d))
		} else if ps.program.DeletePolicy(key) == nil {
			delete(ps.set, key)
		}
	}
	return err
}
