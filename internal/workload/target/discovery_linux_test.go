package target

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// tree is a directory that stands in for a v2 hierarchy.
type tree struct {
	*Discovery
	t   *testing.T
	dir string
}

func newTree(t *testing.T, filter Filter, populated ...string) tree {
	dir := t.TempDir()
	for _, path := range populated {
		require.NoError(t, os.MkdirAll(dir+path, 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, path, "cgroup.threads"), []byte("1\n"), 0o600))
	}
	mounts := cgroup.Mounts{Mode: cgroup.V2, Hierarchies: []cgroup.Hierarchy{{Dir: dir}}}
	tr := tree{NewDiscovery(mounts, filter, Host{Name: "node"}, 1<<20), t, dir}
	require.NoError(t, tr.Scan())
	return tr
}

func (tr tree) id(path string) cgroup.ID {
	info, err := os.Stat(tr.dir + path)
	require.NoError(tr.t, err)
	return cgroup.NewID(0, info.Sys().(*syscall.Stat_t).Ino)
}

func (tr tree) sample(id cgroup.ID) *Cgroup {
	c, _ := tr.Resolve([]cgroup.ID{id})
	return c
}

func (tr tree) paths() (paths []string) {
	for _, t := range tr.Targets() {
		paths = append(paths, t.Path())
	}
	return paths
}

var everything = Filter{Include: Globs{"/**"}}

func TestWhatIsATarget(t *testing.T) {
	populated := []string{"/", "/a.slice/web.service/worker", "/a.slice/db.service", "/batch", "/batch/job"}
	for name, c := range map[string]struct {
		filter Filter
		want   []string
	}{
		"whatever holds a task":       {everything, []string{"/", "/a.slice/web.service", "/a.slice/db.service", "/batch", "/batch/job"}},
		"exclude takes a subtree":     {Filter{Globs{"/**"}, Globs{"/*.slice"}}, []string{"/", "/batch", "/batch/job"}},
		"exclude wins":                {Filter{Globs{"/batch/job"}, Globs{"/batch"}}, nil},
		"include takes only a match":  {Filter{Include: Globs{"/batch"}}, []string{"/batch"}},
		"a target brings its cgroups": {Filter{Include: Globs{"/*/web.service"}}, []string{"/a.slice/web.service"}},
	} {
		assert.ElementsMatch(t, c.want, newTree(t, c.filter, populated...).paths(), name)
	}
}

func TestACgroupMadeAgainIsANewTargetWithTheSameLabels(t *testing.T) {
	tr := newTree(t, everything)
	const first, second = 1 << 40, 1<<40 + 1
	tr.Created(cgroup.Entry{ID: first, Parent: tr.id("/"), Name: "job.scope"})
	assert.Empty(t, tr.paths(), "no task has been seen in it")
	old := tr.sample(first).Target
	assert.Equal(t, []*Target{old}, tr.Targets())

	tr.Removed(first)
	tr.Created(cgroup.Entry{ID: second, Parent: tr.id("/"), Name: "job.scope"})
	renewed := tr.sample(second).Target
	assert.NotSame(t, old, renewed)
	assert.Equal(t, old.Labels(), renewed.Labels())

	assert.Len(t, tr.Targets(), 1)
	assert.Same(t, old, tr.sample(first).Target, "a late sample still finds its target")
	tr.Lookup(first).removedAt = time.Now().Add(-time.Minute)
	tr.Targets()
	assert.Nil(t, tr.sample(first))
}

func TestAScanFindsRemovalsAndRenames(t *testing.T) {
	tr := newTree(t, everything, "/gone", "/old/inner")
	require.NoError(t, os.RemoveAll(tr.dir+"/gone"))
	require.NoError(t, os.Rename(tr.dir+"/old", tr.dir+"/new"))
	require.NoError(t, tr.Scan())
	assert.Equal(t, []string{"/new/inner"}, tr.paths())
}

func TestTheTreeIsBounded(t *testing.T) {
	tr := newTree(t, everything)
	parent := tr.id("/")
	for id := cgroup.ID(1 << 40); id < 1<<40+100; parent, id = id, id+1 {
		tr.Created(cgroup.Entry{ID: id, Parent: parent, Name: strings.Repeat("n", 100)})
	}
	assert.LessOrEqual(t, len(tr.sample(parent).Target.Path()), maxPath)

	for id := range cgroup.ID(5000) {
		tr.Created(cgroup.Entry{ID: 1<<41 + id, Parent: tr.id("/"), Name: "x"})
	}
	assert.InDelta(t, 1<<20-512, tr.Bytes(), 512)
	assert.Less(t, len(tr.cgroups), 1<<20/cgroupBytes)
}

func TestAFloodOfRemovedCgroupsLeavesRoomForANewOne(t *testing.T) {
	tr := newTree(t, everything)
	root, id := tr.id("/"), cgroup.ID(1<<40)
	for range 5000 {
		id++
		tr.Created(cgroup.Entry{ID: id, Parent: root, Name: "brief"})
		tr.Removed(id)
	}
	tr.Created(cgroup.Entry{ID: 1 << 41, Parent: root, Name: "web.service"})
	assert.NotNil(t, tr.sample(1<<41))
	assert.NotNil(t, tr.sample(id), "the last to go can still be resolved")
	assert.LessOrEqual(t, tr.Bytes(), 1<<20)
}

func TestLabels(t *testing.T) {
	tr := newTree(t, everything, "/nginx.service")
	target := tr.Targets()[0]
	labels := target.Labels()
	assert.Equal(t, map[string]string{
		"cgroup.path": "/nginx.service", "service.name": "nginx", "systemd.unit": "nginx.service", "host.name": "node",
		"service.instance.id": labels["service.instance.id"],
	}, labels)

	other := New(target.workload, &Host{Name: "node", MachineID: "another", Attributes: map[string]string{"service.name": "web"}}).Labels()
	assert.Equal(t, "web", other["service.name"])
	assert.NotEqual(t, labels["service.instance.id"], other["service.instance.id"])
}
