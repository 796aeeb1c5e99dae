package target

import "path"

// Enclosing returns the paths of the cgroups that have another workload, or an excluded cgroup, inside them. The kernel's
// figures for such a cgroup are not those of its target alone. A cgroup that was removed a moment ago still counts.
func (d *Discovery) Enclosing() map[string]bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	enclosing := map[string]bool{}
	for _, c := range d.cgroups {
		if c.workload == &noWorkload {
			continue
		}
		inner := c.path
		if c.Target != nil {
			inner = c.Target.Path()
		}
		for inner != "/" && (c.Target == nil || c.Target.Active()) {
			inner = path.Dir(inner)
			if enclosing[inner] {
				break
			}
			enclosing[inner] = true
		}
	}
	return enclosing
}
