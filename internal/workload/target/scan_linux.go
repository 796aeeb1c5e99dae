package target

import (
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// unknownScanRest keeps ScanForUnknown to 1% of a core: it rests for this many times as long as it took.
const unknownScanRest = 100

// Scan reads the whole tree. It finds the cgroups that were there first, the
// idle targets, and whatever the kernel's reports missed.
func (d *Discovery) Scan() error {
	if err := d.mirror(); err != nil {
		return err
	}
	d.FindIdle(time.Time{})
	return nil
}

// ScanForUnknown reads the tree again after a task was seen in an unknown cgroup, whose report may never have come.
// It does nothing if such a cgroup lies outside the mounted tree, or if it has run too recently.
func (d *Discovery) ScanForUnknown() error {
	start := time.Now()
	if next := d.nextUnknownScan.Load(); next != nil && start.Before(*next) || d.UnknownIsOutside() {
		return nil
	}
	err := d.mirror()
	d.nextUnknownScan.Store(new(time.Now().Add(unknownScanRest * time.Since(start))))
	return err
}

// Paths lists those of the cgroups that exist, selected or not, in order.
func (d *Discovery) Paths() (paths []string) {
	for _, c := range d.living(func(*Cgroup) bool { return true }) {
		paths = append(paths, c.path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (d *Discovery) mirror() error {
	d.mu.Lock()
	defer d.mu.Unlock()

	listings := make([][]cgroup.Entry, len(d.hierarchies))
	for i, h := range d.hierarchies {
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
	d.scanned = true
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
