//go:build linux && (amd64 || arm64)

package sampler

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// Population is the hook at which the kernel says that a cgroup has filled or emptied.
func (p *Pool) Population() *bpf.PopulationHook { return p.program.Population }

// ResumePopulation ends a pause of that hook, unless a cgroup is still nested too deep for it.
func (p *Pool) ResumePopulation() error {
	return p.program.Population.Resume(func(anyMade bool) bool {
		// Every hierarchy counts, also one that defines no targets.
		mounts, err := cgroup.FindMounts(p.options.Root)
		if err != nil {
			mounts = p.options.Discovery.Mounts()
		}
		// One that was made outside the mounted part of the tree cannot be seen to go.
		return (!anyMade || mounts.IsWhole()) && !mounts.IsDeeperThan(bpf.MaxCgroupDepth)
	})
}
