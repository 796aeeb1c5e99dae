package cgroup

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// IsDeeperThan reports whether any hierarchy has a cgroup more than so many levels below its mount.
func (m Mounts) IsDeeperThan(levels int) bool {
	hierarchies := m.Hierarchies
	if m.Mode == Hybrid {
		hierarchies = slices.Concat(hierarchies, m.v1)
	}
	return slices.ContainsFunc(hierarchies, func(h Hierarchy) bool { return isDeeperThan(h.Dir, levels) })
}

func isDeeperThan(dir string, levels int) bool {
	var st unix.Stat_t
	if unix.Stat(dir, &st) != nil || st.Nlink <= 2 { // it is gone, or has no subdirectory
		return false
	}
	children, _ := os.ReadDir(dir)
	return slices.ContainsFunc(children, func(child os.DirEntry) bool {
		return child.IsDir() && (levels == 0 || isDeeperThan(dir+"/"+child.Name(), levels-1))
	})
}
