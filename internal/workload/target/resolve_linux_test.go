package target

import (
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

var expand = strings.NewReplacer(
	"CID", strings.Repeat("1a", 32), "INNER", strings.Repeat("2b", 32),
	"UUID", "12345678-1c6b-4a3f-8d57-000000000001", "CHILD", "87654321-7e24-4d9a-a5b1-000000000002",
).Replace

// hybridHost has a v2 tree, a freezer and a memory hierarchy, numbered 0, 1 and 2. Its cgroups come as the kernel's reports.
type hybridHost struct {
	*Discovery
	ids [3]map[string]cgroup.ID
}

func newHybridHost() *hybridHost {
	h := &hybridHost{}
	var all []cgroup.Hierarchy
	for number := range uint16(len(h.ids)) {
		all = append(all, cgroup.Hierarchy{Number: number, Root: cgroup.NewID(number, 1)})
	}
	h.Discovery = NewDiscovery(cgroup.Mounts{Mode: cgroup.Hybrid, Hierarchies: all[:1], TaskHierarchies: all[1:]}, everything, Host{}, 1<<20)
	for i, hierarchy := range all {
		h.ids[i] = map[string]cgroup.ID{"/": hierarchy.Root}
		h.add(cgroup.Entry{ID: hierarchy.Root})
	}
	return h
}

func (h *hybridHost) mkdir(hierarchy int, at string) cgroup.ID {
	ids := h.ids[hierarchy]
	if ids[at] == 0 {
		parent := h.mkdir(hierarchy, path.Dir(at))
		ids[at] = cgroup.NewID(uint16(hierarchy), uint64(len(ids)+1))
		h.Created(cgroup.Entry{ID: ids[at], Parent: parent, Name: path.Base(at)})
	}
	return ids[at]
}

// run returns the target of a task with these paths, in the order of the hierarchies.
func (h *hybridHost) run(t *testing.T, paths ...string) *Target {
	var ids []cgroup.ID
	for i, at := range paths {
		ids = append(ids, h.mkdir(i, expand(at)))
	}
	c, allKnown := h.Resolve(ids)
	require.True(t, allKnown)
	return c.Target
}

func TestOnAHybridHostV1DecidesOnlyWhereItNamesATaskThatV2DoesNot(t *testing.T) {
	const v2, freezer, memory = 0, 1, 2
	for name, c := range map[string]struct {
		paths []string
		want  int
	}{
		"a unit":                           {[]string{"/a.service", "/", "/a.service"}, v2},
		"a cgroup that names nothing":      {[]string{"/", "/deep/er/still", "/other.service"}, v2},
		"the Mesos agent":                  {[]string{"/mesos.service", "/", "/mesos/slave"}, v2},
		"a Mesos task":                     {[]string{"/mesos.service", "/mesos/UUID", "/mesos.service"}, freezer},
		"under the posix launcher":         {[]string{"/mesos.service", "/", "/mesos/UUID"}, memory},
		"a task of a Mesos pod":            {[]string{"/mesos.service", "/mesos/UUID/mesos/CHILD", "/mesos/UUID"}, freezer},
		"raw_exec":                         {[]string{"/nomad.service", "/nomad/UUID.web"}, freezer},
		"raw_exec before Nomad 1.7":        {[]string{"/nomad.service", "/nomad/UUID"}, freezer},
		"a container in every hierarchy":   {[]string{"/docker-CID.scope", "/docker/CID", "/docker/CID"}, v2},
		"a container only in v1":           {[]string{"/containerd.service", "/docker/CID"}, freezer},
		"a unit inside that":               {[]string{"/containerd.service", "/docker/CID", "/docker/CID/cron.service"}, memory},
		"a unit that only v2 names":        {[]string{"/docker/CID/cron.service", "/docker/CID", "/docker/CID"}, v2},
		"a container inside a container":   {[]string{"/docker/CID", "/docker/CID/docker/INNER"}, freezer},
		"an agent that runs in Docker":     {[]string{"/docker/CID", "/mesos/UUID", "/docker/CID"}, freezer},
		"and in a container only in v1":    {[]string{"/containerd.service", "/mesos/UUID", "/docker/CID"}, freezer},
		"a container that a task has made": {[]string{"/mesos/UUID/docker/CID", "/mesos/UUID"}, v2},
	} {
		assert.Equal(t, expand(c.paths[c.want]), newHybridHost().run(t, c.paths...).Path(), name)
	}
}

func TestAV2CgroupIsSharedOnlyWithATargetThatStaysOutOfTheV2Tree(t *testing.T) {
	h := newHybridHost()
	root, slice, runtime := h.run(t, "/"), h.run(t, "/system.slice"), h.run(t, "/system.slice/containerd.service")
	container := h.run(t, runtime.Path(), "/docker/CID")
	assert.Equal(t, []bool{false, true, true}, []bool{root.SharesV2Cgroup(), slice.SharesV2Cgroup(), runtime.SharesV2Cgroup()})
	assert.False(t, container.InV2())

	assert.Same(t, container, h.run(t, "/docker/CID", "/docker/CID"))
	assert.True(t, container.InV2())
	assert.False(t, runtime.SharesV2Cgroup())
}

func TestContainersAreOrderedByTheirV2Cgroups(t *testing.T) {
	h := newHybridHost()
	h.mkdir(2, expand("/CID"))
	first := h.run(t, "/CID")
	h.mkdir(1, expand("/INNER"))
	second := h.run(t, "/INNER")
	assert.True(t, first.Older(second))
	assert.False(t, second.Older(first))
}

func TestATaskInAnUnknownV1CgroupIsNotTakenForItsV2Cgroups(t *testing.T) {
	h := newHybridHost()
	ids := []cgroup.ID{h.mkdir(0, "/mesos.service"), cgroup.NewID(1, 99)}
	_, allKnown := h.Resolve(ids)
	assert.False(t, allKnown)

	h.mounts.TaskHierarchies[0].Root++
	_, allKnown = h.Resolve(ids)
	assert.True(t, allKnown, "it lies outside the mounted part")
}
