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
