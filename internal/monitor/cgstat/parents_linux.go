package cgstat

import (
	"math"
	"path"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

const (
	// MaxParents is how many parents are listed for each of a target's resources.
	MaxParents = 4
	// nearlyFull is the share of its limit from which a parent can hold back a cgroup that has a tighter one.
	nearlyFull = 0.9
)

// Parent is a cgroup above a target's own, with a limit that the target shares with all else inside it.
type Parent struct {
	Path string
	// Limit is CPULimit, MemoryLimit or PidsLimit. Stats has that, and how much of it is used.
	Limit Field
	Stats Stats
}

// resource says how a limit and its use are read. Each pair is for v2, then v1.
type resource struct {
	controller string
	limit      Field
	readLimit  [2]func(*Stats, files)
	readUse    [2]func(*Stats, files)
}

var resources = [...]resource{
	{
		controller: "cpu", limit: CPULimit,
		readLimit: [2]func(*Stats, files){(*Stats).readCPUMax, (*Stats).readCFSQuota},
		readUse: [2]func(*Stats, files){
			func(s *Stats, file files) { s.readThrottling(file("cpu.stat"), "throttled_usec", microsecond) },
			func(s *Stats, file files) { s.readThrottling(file("cpu.stat"), "throttled_time", nanosecond) },
		},
	},
	{
		controller: "memory", limit: MemoryLimit,
		readLimit: [2]func(*Stats, files){
			func(s *Stats, file files) { s.parse(MemoryLimit, file("memory.max"), whole) },
			(*Stats).readInheritedMemoryLimit,
		},
		readUse: [2]func(*Stats, files){
			func(s *Stats, file files) {
				s.parse(MemoryUsage, file("memory.current"), whole)
				s.readMemoryStat(file("memory.stat"), "anon", "inactive_file")
			},
			func(s *Stats, file files) {
				s.parse(MemoryUsage, file("memory.usage_in_bytes"), whole)
				s.readMemoryStat(file("memory.stat"), "total_rss", "total_inactive_file")
			},
		},
	},
	{
		controller: "pids", limit: PidsLimit,
		readLimit: [2]func(*Stats, files){(*Stats).readPidsLimit, (*Stats).readPidsLimit},
		readUse:   [2]func(*Stats, files){(*Stats).readPidsCount, (*Stats).readPidsCount},
	},
}

// readInheritedMemoryLimit leaves out a v1 limit that does not reach the cgroups below, which is possible before Linux 5.11.
func (s *Stats) readInheritedMemoryLimit(file files) {
	if hierarchical, ok := number(file("memory.use_hierarchy")); !ok || hierarchical != 0 {
		s.readLimitInBytes(file)
	}
}

// reached reports whether a cgroup has run into its limit, or is about to.
func (s *Stats) reached(limit Field) bool {
	switch limit {
	case CPULimit:
		return s.values[ThrottledPeriods] > 0
	case MemoryLimit:
		return s.values[MemoryWorkingSet] >= nearlyFull*s.values[limit]
	default:
		return s.values[Pids] >= nearlyFull*s.values[limit]
	}
}

// controllerTree is the hierarchy that has a resource's controller.
type controllerTree struct {
	*resource
	dir string
	// version indexes the resource's pairs.
	version int
}

type ancestorKey struct {
	limit Field
	path  string
}

// ancestor is a cgroup that has a limit.
type ancestor struct {
	path  string
	limit float64
	above *ancestor
	// reading is shared by all the targets inside it, for one round.
	reading *Parent
	round   int
}

// Parents lists the cgroups whose limits can hold back a target, given its own statistics: each that is tighter than all
// below it, and each that is looser but has been reached. They are in order of resource, and then from the inside out.
// Past MaxParents of one resource, the innermost are dropped. The caller must not change them.
func (r *Reader) Parents(source *Source, own *Stats) (parents []*Parent, dropped int) {
	for i := range resources {
		t, above := r.treeOf(source, &resources[i])
		tightest, limited := own.Get(t.limit)
		if !limited {
			tightest = math.Inf(1)
		}
		first := len(parents)
		for a := r.limitedAt(t, above); a != nil; a = a.above {
			parent := r.readParent(t, a)
			if a.limit < tightest || parent.Stats.reached(t.limit) {
				parents = append(parents, parent)
			}
			tightest = min(tightest, a.limit)
		}
		if extra := len(parents) - first - MaxParents; extra > 0 {
			parents = append(parents[:first], parents[first+extra:]...)
			dropped += extra
		}
	}
	return parents, dropped
}

// OwnCgroup is the path of the cgroup that a target's own limit is read from. On v1 that need not be the target's path.
func (s *Source) OwnCgroup(limit Field) string {
	for i := range resources {
		if own := s.v1[v1Slot(resources[i].controller)].path; resources[i].limit == limit && own != "" {
			return own
		}
	}
	return s.path
}

// ForgetParents makes the next round read the parents' limits again.
func (r *Reader) ForgetParents() { r.limited = nil }

// treeOf also returns the lowest cgroup in that tree that is above the target's own, if there is any.
func (r *Reader) treeOf(source *Source, res *resource) (t controllerTree, above string) {
	if h, onV1 := r.Mounts.Controllers[res.controller]; onV1 || r.Mounts.IsV1() {
		return controllerTree{res, h.Dir, 1}, source.above[v1Slot(res.controller)]
	}
	return controllerTree{res, r.Mounts.Hierarchies[0].Dir, 0}, parentOf(source.path)
}

// limitedAt returns the nearest cgroup with a limit, at a path or above it.
func (r *Reader) limitedAt(t controllerTree, cgroupPath string) *ancestor {
	key := ancestorKey{t.limit, cgroupPath}
	nearest, known := r.limited[key]
	if known || cgroupPath == "" {
		return nearest
	}
	nearest = r.limitedAt(t, parentOf(cgroupPath))
	var stats Stats
	t.readLimit[t.version](&stats, r.filesAt(t.dir+cgroupPath))
	if limit, limited := stats.Get(t.limit); limited {
		nearest = &ancestor{path: cgroupPath, limit: limit, above: nearest}
	}
	if r.limited == nil {
		r.limited = map[ancestorKey]*ancestor{}
	}
	r.limited[key] = nearest
	return nearest
}

func (r *Reader) readParent(t controllerTree, a *ancestor) *Parent {
	if a.reading == nil || a.round != r.round {
		a.reading, a.round = &Parent{Path: a.path, Limit: t.limit}, r.round
		a.reading.Stats.set(t.limit, a.limit)
		t.readUse[t.version](&a.reading.Stats, r.filesAt(t.dir+a.path))
	}
	return a.reading
}

func (r *Reader) filesAt(dir string) files {
	return func(file string) []byte {
		var err error
		if r.buffer, err = cgroup.ReadFile(unix.AT_FDCWD, dir+"/"+file, r.buffer); err != nil {
			return nil
		}
		return r.buffer
	}
}

// parentOf is empty for the root.
func parentOf(cgroupPath string) string {
	if cgroupPath == "/" {
		return ""
	}
	return path.Dir(cgroupPath)
}

func v1Slot(name string) int {
	for i, controller := range v1Controllers {
		if controller.name == name {
			return i
		}
	}
	panic("no such v1 controller: " + name)
}
