package cgroup

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAMountIsMatchedToItsHierarchy(t *testing.T) {
	const membership = "12:name=systemd:/a:b\n4:cpu,cpuacct:/\n3:cpuset:/\n0::/\n"
	for options, want := range map[string]uint16{"rw,xattr,name=systemd": 12, "rw,cpuacct,cpu": 4, "rw,cpuset": 3, "rw,memory": 0, "": 0} {
		number, ok := hierarchyNumber(membership, options)
		assert.Equal(t, want, number, options)
		assert.Equal(t, want != 0, ok, options)
	}
}

func TestARootWithNoCgroupsIsRefusedWithTheRemedy(t *testing.T) {
	_, err := FindMounts(t.TempDir())
	assert.ErrorContains(t, err, "root_path")
}

func TestAVersionCanBeChosenOnlyIfItIsMounted(t *testing.T) {
	unified, freezer := []Hierarchy{{Dir: "/unified"}}, []Hierarchy{{Dir: "/freezer", Number: 3}}
	controllers := map[string]Hierarchy{"freezer": freezer[0]}
	v1, v2 := Mounts{Mode: V1, Hierarchies: freezer, Controllers: controllers}, Mounts{Mode: V2, Hierarchies: unified}
	hybrid := Mounts{Mode: Hybrid, Hierarchies: unified, TaskHierarchies: freezer, Controllers: controllers, v1: freezer}
	hybridAsV2 := Mounts{Mode: Hybrid, Hierarchies: unified, Controllers: controllers, v1: freezer}
	for _, c := range []struct {
		from    Mounts
		version Mode
		want    Mounts
	}{{hybrid, V1, v1}, {hybrid, V2, hybridAsV2}, {v1, V1, v1}, {v2, V2, v2}, {v1, V2, Mounts{}}, {v2, V1, Mounts{}}} {
		got, err := c.from.Using(c.version)
		assert.Equal(t, c.want, got)
		assert.Equal(t, c.want.Mode == "", err != nil, "%s on %s: %v", c.version, c.from.Mode, err)
	}
}

func TestControllersThatAreMountedTogetherAreOneTaskHierarchy(t *testing.T) {
	cpu, memory := Hierarchy{Dir: "/cpu,cpuacct", Number: 4}, Hierarchy{Dir: "/memory", Number: 2}
	controllers := map[string]Hierarchy{"cpu": cpu, "cpuacct": cpu, "memory": memory, "pids": {Dir: "/pids", Number: 7}}
	m := Mounts{Mode: Hybrid, Controllers: controllers}
	assert.Zero(t, m.TaskHierarchyNumbers())
	m.TaskHierarchies = taskHierarchies(controllers)
	assert.Equal(t, []Hierarchy{cpu, memory}, m.TaskHierarchies)
	assert.Equal(t, [4]uint16{0, 4, 0, 2}, m.TaskHierarchyNumbers())
}
