package cgstat

import (
	"path"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// maxCgroups is how many of each v1 hierarchy are looked at.
const maxCgroups = 32768

// Census says which v1 cgroups hold which workloads. It goes by their processes,
// since the hierarchies need not have the same paths.
type Census struct {
	pureV1 bool
	// trees is in the order of v1Controllers, with nil for one that is not mounted.
	trees [len(v1Controllers)]*tree
}

type tree struct {
	// cgroups has those that hold a process, themselves or further down.
	cgroups map[string]*holding
	// lowest is the lowest cgroup that holds all of a workload's processes.
	lowest map[string]string
}

type holding struct {
	id cgroup.ID
	// common is the deepest path that is, or is above, that of every workload held.
	common  string
	several bool
}

// NeedsCensus reports whether any statistics come from v1 hierarchies.
func NeedsCensus(mounts cgroup.Mounts) bool {
	for _, controller := range v1Controllers {
		if _, mounted := mounts.Controllers[controller.name]; mounted {
			return true
		}
	}
	return false
}

// TakeCensus is given the path of each process's workload. A process that it lacks has only just started.
func TakeCensus(mounts cgroup.Mounts, workloads map[int]string) *Census {
	c, byHierarchy := &Census{pureV1: mounts.IsV1()}, map[uint16]*tree{}
	for i, controller := range v1Controllers {
		if h, mounted := mounts.Controllers[controller.name]; mounted {
			if byHierarchy[h.Number] == nil {
				byHierarchy[h.Number] = survey(h, workloads)
			}
			c.trees[i] = byHierarchy[h.Number]
		}
	}
	return c
}

func survey(h cgroup.Hierarchy, workloads map[int]string) *tree {
	t := &tree{cgroups: map[string]*holding{}, lowest: map[string]string{}}
	entries, _ := h.List(maxCgroups) // a hierarchy that cannot be listed gives no figures
	paths, ids := map[cgroup.ID]string{}, map[string]cgroup.ID{}
	for _, entry := range entries {
		at := path.Join("/", paths[entry.Parent], entry.Name)
		paths[entry.ID], ids[at] = at, entry.ID
		var last string
		for _, pid := range h.Processes(at) {
			if workload, known := workloads[pid]; known && workload != last {
				last = workload
				t.add(at, workload, ids)
			}
		}
	}
	return t
}

func (t *tree) add(at, workload string, ids map[string]cgroup.ID) {
	t.lowest[workload] = commonAncestor(t.lowest[workload], at)
	for ; ; at = path.Dir(at) {
		h := t.cgroups[at]
		if h == nil {
			h = &holding{id: ids[at], common: workload}
			t.cgroups[at] = h
		}
		if h.common != workload {
			h.common, h.several = commonAncestor(h.common, workload), true
		}
		if at == "/" {
			return
		}
	}
}

// commonAncestor takes an empty first path for none.
func commonAncestor(a, b string) string {
	if a == "" {
		return b
	}
	for !within(b, a) {
		a = path.Dir(a)
	}
	return a
}

func within(inner, outer string) bool {
	rest, found := strings.CutPrefix(inner, outer)
	return found && (rest == "" || rest[0] == '/' || outer == "/")
}

// Bind gives a source the v1 cgroups that hold all of its target and nothing
// else. It reports whether one was exchanged for another, whose totals differ.
func (c *Census) Bind(source *Source) (restarted bool) {
	for i, t := range c.trees {
		// A v2 cgroup of its own has the CPU time.
		if t == nil || v1Controllers[i].name == "cpuacct" && !c.pureV1 && source.v2 == OwnV2 {
			continue
		}
		old := source.v1[i]
		if _, hasProcesses := t.lowest[source.path]; !hasProcesses && (t.cgroups[old.path] == nil || t.cgroups[old.path].common == source.path) {
			continue // its cgroup is nobody else's yet
		}
		source.v1[i] = t.placeOf(source.path, c.pureV1 || source.v2 == NoV2)
		source.above[i], source.surveyed = t.lowest[source.path], true
		if own := source.v1[i].path; own != "" {
			source.above[i] = parentOf(own)
		}
		if source.v1[i] != old {
			source.Forget()
		}
		restarted = restarted || old.path != "" && source.v1[i].path != "" && source.v1[i] != old
	}
	return restarted
}

func (t *tree) placeOf(workload string, pureV1 bool) place {
	lowest := t.lowest[workload]
	// The cgroup of the target's own name has its limits. On pure v1 it may hold the targets inside it, as on v2.
	if h := t.cgroups[workload]; h != nil && within(lowest, workload) && h.common == workload && (pureV1 || !h.several) {
		return place{workload, h.id}
	}
	// A root also holds what cannot be seen: kernel threads, and other pid namespaces.
	if h := t.cgroups[lowest]; h != nil && !h.several && lowest != "/" {
		return place{lowest, h.id}
	}
	return place{}
}
