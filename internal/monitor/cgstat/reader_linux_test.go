package cgstat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

func TestARememberedFileIsReadAgainWhenItCanHaveChanged(t *testing.T) {
	root := t.TempDir()
	r, source := Reader{Root: root, Mounts: cgroup.Mounts{Mode: cgroup.V2, Hierarchies: []cgroup.Hierarchy{{Dir: root}}}}, NewSource("/a/b")
	readAfter := func(files map[string]string) map[Field]float64 {
		for name, text := range files {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
		}
		r.Begin()
		defer r.End()
		return known(r.Read(source))
	}
	all := func(n string) map[string]string {
		return map[string]string{"a/b/memory.max": n, "a/b/memory.current": n, "a/b/memory.events": "oom_kill " + n, "a/b/io.pressure": "some total=" + n + "000000"}
	}
	readAfter(map[string]string{"a/b/cgroup.controllers": "memory", "proc/vmstat": "oom_kill 1"})
	assert.Equal(t, map[Field]float64{MemoryLimit: 1, MemoryUsage: 1, OOMKills: 1, IOSome: 1}, readAfter(all("1")))
	assert.Equal(t, map[Field]float64{MemoryLimit: 1, MemoryUsage: 2, OOMKills: 1, IOSome: 2}, readAfter(all("2")))
	assert.Equal(t, map[Field]float64{MemoryLimit: 1, MemoryUsage: 2, OOMKills: 2, IOSome: 2}, readAfter(map[string]string{"proc/vmstat": "oom_kill 2"}))
	source.Forget()
	assert.InDelta(t, 2, readAfter(nil)[MemoryLimit], 0)
}
