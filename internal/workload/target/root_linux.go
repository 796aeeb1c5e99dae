package target

import (
	"cmp"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// RootedAt returns the target whose topmost cgroup this is, or nil.
func (d *Discovery) RootedAt(id cgroup.ID) *Target {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.cgroups[id]
	if c == nil || c.path != c.workload.Root {
		return nil
	}
	// The filter may include only cgroups below it.
	return cmp.Or(c.Target, d.targets[c.path])
}
