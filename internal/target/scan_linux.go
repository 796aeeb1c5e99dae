package target

import "github.com/otelcol-perf/otelcol-perf/internal/cgroup"

// Scan reads the whole tree. It finds the cgroups that were there first, the
// idle targets, and whatever the kernel's reports missed.
func (d *Discovery) Scan() error {
	d.mu.Lock()
	defer d.mu.Unlock()

	listings := make([][]cgroup.Entry, len(d.mounts.Hierarchies))
	for i, h := range d.mounts.Hierarchies {
		var err error
		if listings[i], err = h.List(d.limit / cgroupBytes); err != nil {
			return err
		}
	}
	// Removals come first, so that a cgroup made again at the same path is a new target.
	d.removeUnlisted(listings)
	for _, entries := range listings {
		for _, entry := range entries {
			c := d.cgroups[entry.ID]
			if (c == nil || c.Removed()) && (entry.Parent == 0 || d.cgroups[entry.Parent] != nil) {
				d.add(entry)
			}
		}
	}
	if d.mounts.IsV1() {
		d.findTasksV1(listings)
	} else {
		d.findTasksV2(listings[0])
	}
	return nil
}

func (d *Discovery) removeUnlisted(listings [][]cgroup.Entry) {
	unchanged := make(map[cgroup.ID]bool, len(d.cgroups))
	for _, entries := range listings {
		for _, entry := range entries {
			// A v1 cgroup can be renamed, which moves everything below it too.
			c := d.cgroups[entry.ID]
			unchanged[entry.ID] = c != nil && c.name == entry.Name && (entry.Parent == 0 || unchanged[entry.Parent])
		}
	}
	for id, c := range d.cgroups {
		if !unchanged[id] {
			d.remove(c)
		}
	}
}

func (d *Discovery) findTasksV2(entries []cgroup.Entry) {
	for _, entry := range entries {
		if c := d.cgroups[entry.ID]; c != nil && c.Target != nil && !c.Target.active {
			c.Target.active = d.mounts.Hierarchies[0].HasTasks(c.path)
		}
	}
}

// findTasksV1 goes by process, since a cgroup whose processes all have a more
// specific cgroup in another hierarchy is no target.
func (d *Discovery) findTasksV1(listings [][]cgroup.Entry) {
	membership := map[int][]cgroup.ID{}
	for i, entries := range listings {
		for _, entry := range entries {
			if c := d.cgroups[entry.ID]; c != nil {
				for _, pid := range d.mounts.Hierarchies[i].Processes(c.path) {
					membership[pid] = append(membership[pid], entry.ID)
				}
			}
		}
	}
	for _, ids := range membership {
		// A process that came, went or moved during the scan is not in every hierarchy once.
		if len(ids) == len(listings) {
			d.resolve(ids)
		}
	}
}
