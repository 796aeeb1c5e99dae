package target

import (
	"path"
	"slices"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// Resolve returns the one of a running task's cgroups that says whose it is, or nil if none is known. It also reports
// whether all of them are known, without which the answer may be wrong.
//
// On v1 the ids are the task's cgroup in every hierarchy. Otherwise they are its v2 cgroup, and then any of those in
// Mounts.TaskHierarchies, in that order.
func (d *Discovery) Resolve(ids []cgroup.ID) (best *Cgroup, allKnown bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.resolve(ids)
}

// UnknownIsOutside reports whether a v1 cgroup that Resolve does not know lies outside the
// mounted part of the tree, provided that no report was lost. On v2 the kernel turns those away.
func (d *Discovery) UnknownIsOutside() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.mounts.IsV1() && !d.mounts.IsWhole() && !d.overflowed
}

func (d *Discovery) resolve(ids []cgroup.ID) (best *Cgroup, allKnown bool) {
	if d.mounts.IsV1() {
		best, allKnown = d.resolveV1(ids)
	} else if len(ids) > 0 {
		best, allKnown = d.resolveV2(ids[0], ids[1:])
	}
	if best == nil || best.Target == nil {
		return best, allKnown
	}
	t := best.Target
	if best.ID.IsV2() && !t.InV2() {
		t.inV2.Store(true)
	}
	if !t.Active() {
		t.active.Store(true)
		if d.Namer != nil {
			d.Namer.Running(t)
		}
	}
	return best, allKnown
}

func (d *Discovery) resolveV1(ids []cgroup.ID) (best *Cgroup, allKnown bool) {
	known := 0
	for _, id := range ids {
		c := d.cgroups[id]
		if c == nil {
			continue
		}
		known++
		if best == nil || moreSpecific(c, best) {
			best = c
		}
	}
	return best, known == len(d.mounts.Hierarchies)
}

// resolveV2 keeps to the v2 cgroup, unless a v1 cgroup names a container or task that it does not.
func (d *Discovery) resolveV2(v2ID cgroup.ID, v1IDs []cgroup.ID) (best *Cgroup, allKnown bool) {
	v2 := d.cgroups[v2ID]
	if v2 == nil {
		return nil, false
	}
	best, allKnown = v2, true
	for _, id := range v1IDs {
		switch c := d.cgroups[id]; {
		case c == nil:
			allKnown = allKnown && d.mayBeOutside(id)
		case !c.workload.InTask() || v2.workload.InTaskOf(c.workload):
		// Of two unrelated tasks the first is taken. The other is the container in which its launcher runs.
		case best == v2 || c.workload.InTaskOf(best.workload) && moreSpecific(c, best):
			best = c
		}
	}
	if best != v2 && best.Target != nil && !best.Target.InV2() {
		d.markShared(v2, best.Target)
	}
	return best, allKnown
}

// mayBeOutside reports whether only a part of a cgroup's task hierarchy is mounted.
func (d *Discovery) mayBeOutside(id cgroup.ID) bool {
	return !d.overflowed && slices.ContainsFunc(d.mounts.TaskHierarchies, func(h cgroup.Hierarchy) bool {
		return h.Number == id.Hierarchy() && !h.Root.IsTop()
	})
}

// markShared tells the targets at and above a v2 cgroup that it holds a foreign task. One that has the task's target
// inside it by path includes that target's figures in any case.
func (d *Discovery) markShared(v2 *Cgroup, foreign *Target) {
	for at := v2.workload.Root; !within(foreign.Path(), at); at = path.Dir(at) {
		if t := d.targets[at]; t != nil && !t.SharesV2Cgroup() {
			t.foreign.Store(foreign)
		}
	}
}

func within(inner, outer string) bool {
	rest, found := strings.CutPrefix(inner, outer)
	return found && (rest == "" || rest[0] == '/' || outer == "/")
}

func moreSpecific(a, b *Cgroup) bool {
	if a.workload.Root == b.workload.Root {
		return len(a.path) > len(b.path)
	}
	return a.workload.MoreSpecific(b.workload)
}
