//go:build linux && (amd64 || arm64)

package sampler

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
)

// policies mirrors the kernel's map of what to do with each cgroup's samples.
// An entry is made at a cgroup's first sample, so idle cgroups take none.
type policies struct {
	program *bpf.Program
	set     map[uint64]*target.Cgroup
}

func (ps *policies) learn(key uint64, c *target.Cgroup, v1 bool) error {
	if ps.set[key] != nil || len(ps.set) >= bpf.MaxPolicies {
		return nil
	}
	policy := bpf.Keep
	switch {
	case c.ExcludedAt != nil && !v1:
		policy = bpf.SkipSubtree
		if c.ExcludedAt != c {
			// The kernel then turns away this cgroup's siblings by itself.
			if err := ps.learn(uint64(c.ExcludedAt.ID), c.ExcludedAt, v1); err != nil {
				return err
			}
		}
	case c.Target == nil:
		policy = bpf.Skip
	}
	if err := ps.program.SetPolicy(key, policy); err != nil {
		return err
	}
	ps.set[key] = c
	return nil
}

// releaseRemoved frees the entries of cgroups that are gone.
func (ps *policies) releaseRemoved() {
	for key, c := range ps.set {
		if c.Removed() && ps.program.DeletePolicy(key) == nil {
			delete(ps.set, key)
		}
	}
}
