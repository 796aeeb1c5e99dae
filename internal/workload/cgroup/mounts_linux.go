package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Mode says which versions of cgroups are mounted.
type Mode string

// The modes.
const (
	V1     Mode = "v1"
	V2     Mode = "v2"
	Hybrid Mode = "hybrid"
)

// taskControllers are the v1 controllers under which orchestrators put their tasks. The BPF programs have the same
// order. The freezer is first, since it is how a launcher keeps track of a task that has no limits.
var taskControllers = [...]string{"freezer", "cpu", "cpuacct", "memory"}

// Mounts are the hierarchies that define targets.
type Mounts struct {
	Mode Mode
	// Hierarchies is the v2 tree where there is one, and otherwise, or by choice, every v1 hierarchy.
	Hierarchies []Hierarchy
	// TaskHierarchies are a hybrid host's v1 hierarchies that define a target where they name a container or task that
	// the v2 tree does not.
	TaskHierarchies []Hierarchy
	// Controllers has the v1 hierarchy of each controller that is on one.
	Controllers map[string]Hierarchy

	// v1 is all of a hybrid host's v1 hierarchies.
	v1 []Hierarchy
}

// All lists Hierarchies and then TaskHierarchies.
func (m Mounts) All() []Hierarchy { return slices.Concat(m.Hierarchies, m.TaskHierarchies) }

// TaskHierarchyNumbers gives the hierarchy of the freezer, cpu, cpuacct and memory controllers. It gives zero for one
// that is not among TaskHierarchies, or that is mounted together with an earlier one.
func (m Mounts) TaskHierarchyNumbers() (numbers [len(taskControllers)]uint16) {
	for i, controller := range taskControllers {
		h := m.Controllers[controller]
		if slices.Contains(m.TaskHierarchies, h) && !slices.Contains(numbers[:], h.Number) {
			numbers[i] = h.Number
		}
	}
	return numbers
}

// IsWhole is false where only a part of the tree is mounted, as in a container.
func (m Mounts) IsWhole() bool {
	return slices.ContainsFunc(m.Hierarchies, func(h Hierarchy) bool { return h.Root.IsTop() })
}

// IsV1 reports whether the v1 hierarchies define targets.
func (m Mounts) IsV1() bool { return m.Mode == V1 }

// Using returns the mounts in which one version alone, V1 or V2, defines targets.
func (m Mounts) Using(version Mode) (Mounts, error) {
	switch {
	case m.Mode == Hybrid && version == V1:
		return Mounts{Mode: V1, Hierarchies: m.v1, Controllers: m.Controllers}, nil
	case m.Mode == Hybrid || m.Mode == version:
		m.TaskHierarchies = nil
		return m, nil
	}
	return Mounts{}, fmt.Errorf("only cgroup %s is mounted, and not %s", m.Mode, version)
}

// FindMounts looks in root/sys/fs/cgroup, and then anywhere below root.
func FindMounts(root string) (Mounts, error) {
	table, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return Mounts{}, fmt.Errorf("cannot list mounts: %w", err)
	}
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return Mounts{}, fmt.Errorf("this kernel has no cgroups (it needs CONFIG_CGROUPS): %w", err)
	}

	usual := filepath.Join(root, "sys/fs/cgroup")
	candidates := []string{usual}
	children, _ := os.ReadDir(usual)
	for _, child := range children {
		candidates = append(candidates, filepath.Join(usual, child.Name()))
	}
	var elsewhere []string
	for _, m := range table {
		if strings.HasPrefix(m.Mountpoint, strings.TrimSuffix(root, "/")+"/") {
			elsewhere = append(elsewhere, m.Mountpoint)
		}
	}
	for _, dirs := range [][]string{candidates, elsewhere} {
		if mounts := classify(dirs, table, string(membership)); len(mounts.Hierarchies) > 0 {
			return mounts, nil
		}
	}
	return Mounts{}, fmt.Errorf("no cgroup filesystem is mounted at %s: mount one (mount -t cgroup2 none %[1]s), "+
		"or in a container mount the host's /sys and /proc below one directory and set root_path to it", usual)
}

// classify goes by each directory's device, so that symlinks and covered mounts need no care.
func classify(dirs []string, table []*mountinfo.Info, membership string) Mounts {
	var v1, v2 []Hierarchy
	controllers := map[string]Hierarchy{}
	for _, dir := range dirs {
		var st unix.Stat_t
		if unix.Stat(dir, &st) != nil {
			continue
		}
		i := slices.IndexFunc(table, func(m *mountinfo.Info) bool {
			return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == st.Dev
		})
		if i < 0 {
			continue
		}
		if table[i].FSType == "cgroup2" {
			v2 = append(v2, Hierarchy{Dir: dir, Root: NewID(0, st.Ino)})
			continue
		}
		number, ok := hierarchyNumber(membership, table[i].VFSOptions)
		if ok && !slices.ContainsFunc(v1, func(h Hierarchy) bool { return h.Number == number }) {
			v1 = append(v1, Hierarchy{Dir: dir, Number: number, Root: NewID(number, st.Ino)})
			for option := range strings.SplitSeq(table[i].VFSOptions, ",") {
				controllers[option] = v1[len(v1)-1] // the other options are asked for by nobody
			}
		}
	}
	switch {
	case len(v2) == 0:
		return Mounts{Mode: V1, Hierarchies: v1, Controllers: controllers}
	case len(v1) == 0:
		return Mounts{Mode: V2, Hierarchies: v2[:1]}
	default:
		return Mounts{Mode: Hybrid, Hierarchies: v2[:1], TaskHierarchies: taskHierarchies(controllers), Controllers: controllers, v1: v1}
	}
}

func taskHierarchies(controllers map[string]Hierarchy) (hierarchies []Hierarchy) {
	for _, controller := range taskControllers {
		if h, mounted := controllers[controller]; mounted && !slices.Contains(hierarchies, h) {
			hierarchies = append(hierarchies, h)
		}
	}
	return hierarchies
}

// hierarchyNumber finds the line of /proc/self/cgroup that names a controller of a v1 mount.
func hierarchyNumber(membership, mountOptions string) (uint16, bool) {
	options := strings.Split(mountOptions, ",")
	for line := range strings.Lines(membership) {
		number, rest, _ := strings.Cut(line, ":")
		controllers, _, _ := strings.Cut(rest, ":")
		first, _, _ := strings.Cut(controllers, ",")
		if first != "" && slices.Contains(options, first) {
			n, err := strconv.ParseUint(number, 10, 16)
			return uint16(n), err == nil
		}
	}
	return 0, false
}
