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
	v1, v2, hybrid := Mounts{V1, freezer, controllers, nil}, Mounts{V2, unified, nil, nil}, Mounts{Hybrid, unified, controllers, freezer}
	for _, c := range []struct {
		from    Mounts
		version Mode
		want    Mounts
	}{{hybrid, V1, v1}, {hybrid, V2, hybrid}, {v1, V1, v1}, {v2, V2, v2}, {v1, V2, Mounts{}}, {v2, V1, Mounts{}}} {
		got, err := c.from.Using(c.version)
		assert.Equal(t, c.want, got)
		assert.Equal(t, c.want.Mode == "", err != nil, "%s on %s: %v", c.version, c.from.Mode, err)
	}
}
