package cgroup

// ID names a cgroup on this boot, and is never used again. The low bits are the
// kernel's id, which is unique only within a hierarchy; the high bits are the
// hierarchy's number, which is zero for v2. The BPF programs build it the same way.
type ID uint64

const hierarchyShift = 48

// NewID combines a hierarchy's number with the inode number of a cgroup's directory.
func NewID(hierarchy uint16, inode uint64) ID {
	return ID(uint64(hierarchy)<<hierarchyShift | inode)
}

// IsTop reports whether the cgroup is the real root of its hierarchy, and not
// merely the root of a mount or of a cgroup namespace.
func (id ID) IsTop() bool { return id&(1<<hierarchyShift-1) == 1 }

// Hierarchy is the number of the cgroup's hierarchy.
func (id ID) Hierarchy() uint16 { return uint16(id >> hierarchyShift) }

// IsV2 reports whether the cgroup is in the v2 tree.
func (id ID) IsV2() bool { return id.Hierarchy() == 0 }
