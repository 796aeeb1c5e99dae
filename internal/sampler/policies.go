//go:build linux && (amd64 || arm64)

package sampler

import (
	"cmp"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
)

// policies mirrors the kernel's map of what to do with each cgroup's samples.
// An entry is made at a cgroup's first sample, so idle cgroups take none.
type policies struct {
	program    *bpf.Program
	v1         bool
	samplersOf func(*target.Target) uint16
	set        map[uint64]decision
}

type decision struct {
	cgroup *target.Cgroup
	policy bpf.Policy
}

func (ps *policies) learn(key uint64, c *target.Cgroup) error {
	if ps.set[key].cgroup != nil || len(ps.set) >= bpf.MaxPolicies {
		return nil
	}
	if c.ExcludedAt != nil && c.ExcludedAt != c && !ps.v1 {
		// The kernel then turns away this cgroup's siblings by itself.
		if err := ps.learn(uint64(c.ExcludedAt.ID), c.ExcludedAt); err != nil {
			return err
		}
	}
	return ps.decide(key, c)
}

func (ps *policies) decide(key uint64, c *target.Cgroup) error {
	d := decision{c, bpf.Policy{ExcludesSubtree: c.ExcludedAt != nil}}
	if c.Target != nil {
		d.policy.Samplers = ps.samplersOf(c.Target)
	}
	if ps.set[key] == d {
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
		if !d.cgroup.Removed() {
			err = cmp.Or(err, ps.decide(key, d.cgroup))
		} else if ps.program.DeletePolicy(key) == nil {
			delete(ps.set, key)
		}
	}
	return err
}
