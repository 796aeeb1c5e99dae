package cgstat

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

func TestAV1CgroupSpeaksOnlyForATargetThatItHoldsWholeAndAlone(t *testing.T) {
	dir := t.TempDir()
	for at, pids := range map[string]string{
		"/": "1\n", "/docker/a/inner": "2\n", "/other/name": "3\n99\n", "/system.slice": "4\n5\n", "/split/x": "6\n", "/split/y": "7\n",
		"/node": "8\n", "/node/pod": "9\n", "/empty.service": "", "/half": "10\n", "/system.slice/rest": "11\n",
	} {
		require.NoError(t, os.MkdirAll(filepath.Join(dir, at), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, at, "cgroup.procs"), []byte(pids), 0o600))
	}
	workloads := map[int]string{
		1: "/empty.service", 2: "/docker/a", 3: "/renamed", 4: "/one.service", 5: "/two.service", 6: "/parts", 7: "/parts", 8: "/node", 9: "/node/pod", 10: "/half", 11: "/half",
	}
	for mode, node := range map[cgroup.Mode]string{cgroup.Hybrid: "", cgroup.V1: "/node"} {
		census := TakeCensus(cgroup.Mounts{Mode: mode, Controllers: map[string]cgroup.Hierarchy{"memory": {Dir: dir}}}, workloads)
		for workload, want := range map[string]string{
			"/docker/a": "/docker/a", "/renamed": "/other/name", "/parts": "/split", "/node/pod": "/node/pod", "/node": node,
			"/one.service": "", "/empty.service": "", "/half": "", "/unknown": "",
		} {
			source := NewSource(workload)
			assert.False(t, census.Bind(source))
			assert.Equal(t, want, source.v1[2].path, "%s on %s", workload, mode)
		}
		moved := NewSource("/renamed")
		moved.v1[2] = place{"/before", 1}
		assert.True(t, census.Bind(moved), "its totals start again")
	}
}
