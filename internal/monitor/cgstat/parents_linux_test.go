package cgstat

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

func treeOfFiles(t *testing.T, texts map[string]string) string {
	dir := t.TempDir()
	for name, text := range texts {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func parentsOf(r *Reader, source *Source) (described []string, dropped int) {
	r.Begin()
	defer r.End()
	own := r.Read(source)
	parents, dropped := r.Parents(source, &own)
	for _, p := range parents {
		limit, _ := p.Stats.Get(p.Limit)
		described = append(described, fmt.Sprint(p.Path, " ", limit))
	}
	return described, dropped
}

func TestAParentIsListedIfItIsTighterOrHasBeenReached(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"no limits":             {map[string]string{"a/cpu.max": "max 100000", "a/memory.max": "max", "a/pids.max": "max"}, nil},
		"each resource":         {map[string]string{"a/cpu.max": "50000 100000", "a/b/memory.max": "100", "pids.max": "7"}, []string{"/a 0.5", "/a/b 100", "/ 7"}},
		"tighter than its own":  {map[string]string{"a/b/c/cpu.max": "2 1", "a/cpu.max": "1 1"}, []string{"/a 1"}},
		"equal to its own":      {map[string]string{"a/b/c/cpu.max": "2 1", "a/b/cpu.max": "2 1", "a/b/cpu.stat": "nr_throttled 0"}, nil},
		"looser than a parent":  {map[string]string{"a/b/memory.max": "100", "a/memory.max": "200"}, []string{"/a/b 100"}},
		"looser, and throttled": {map[string]string{"a/b/c/cpu.max": "2 1", "a/cpu.max": "3 1", "a/cpu.stat": "nr_throttled 1"}, []string{"/a 3"}},
		"looser, and full":      {map[string]string{"a/b/c/pids.max": "5", "a/pids.max": "10", "a/pids.current": "9"}, []string{"/a 10"}},
		"full of idle cache": {
			map[string]string{"a/b/c/memory.max": "5", "a/memory.max": "10", "a/memory.current": "10", "a/memory.stat": "inactive_file 4"}, nil,
		},
	} {
		c.files["a/b/c/cgroup.controllers"] = "cpu memory pids"
		r := &Reader{Mounts: cgroup.Mounts{Mode: cgroup.V2, Hierarchies: []cgroup.Hierarchy{{Dir: treeOfFiles(t, c.files)}}}}
		got, _ := parentsOf(r, NewSource("/a/b/c"))
		assert.Equal(t, c.want, got, name)
	}
}

func TestAV1CgroupThatTargetsShareIsTheParentOfEach(t *testing.T) {
	dir := treeOfFiles(t, map[string]string{
		"shared/cgroup.procs": "1\n2\n", "shared/memory.limit_in_bytes": "100", "shared/memory.use_hierarchy": "1",
		"flat/own/cgroup.procs": "3\n", "flat/memory.limit_in_bytes": "100", "flat/memory.use_hierarchy": "0",
	})
	mounts := cgroup.Mounts{Mode: cgroup.V1, Controllers: map[string]cgroup.Hierarchy{"memory": {Dir: dir}}}
	census := TakeCensus(mounts, map[int]string{1: "/one.service", 2: "/two.service", 3: "/flat/own"})
	for workload, want := range map[string][]string{"/one.service": {"/shared 100"}, "/two.service": {"/shared 100"}, "/flat/own": nil} {
		source := NewSource(workload)
		census.Bind(source)
		got, _ := parentsOf(&Reader{Mounts: mounts}, source)
		assert.Equal(t, want, got, workload)
	}
}

func TestParentsPastTheLimitAreCountedAndAChangedLimitIsReadAgain(t *testing.T) {
	files := map[string]string{}
	for depth := 1; depth <= MaxParents+2; depth++ {
		files[strings.Repeat("a/", depth)+"pids.max"] = fmt.Sprint(10 * depth)
	}
	dir := treeOfFiles(t, files)
	r := &Reader{Mounts: cgroup.Mounts{Mode: cgroup.V2, Hierarchies: []cgroup.Hierarchy{{Dir: dir}}}}
	source := NewSource(strings.Repeat("/a", MaxParents+3))
	got, dropped := parentsOf(r, source)
	assert.Equal(t, []string{"/a/a/a/a 40", "/a/a/a 30", "/a/a 20", "/a 10"}, got)
	assert.Equal(t, 2, dropped)

	require.NoError(t, os.WriteFile(dir+"/a/pids.max", []byte("5"), 0o600))
	r.ForgetParents()
	got, _ = parentsOf(r, source)
	assert.Contains(t, got, "/a 5")
}
