//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// A hybrid machine serves too: a root_path that shows only its v1 hierarchies looks like pure v1.
func TestOnV1ATaskBelongsToItsMostSpecificCgroup(t *testing.T) {
	top, workload, root := testbed.NewCgroup(t), testbed.GoWorkload(t), t.TempDir()
	require.NoError(t, os.MkdirAll(root+"/sys/fs/cgroup", 0o755))
	require.NoError(t, os.Symlink("/sys/devices", root+"/sys/devices"))
	for _, hierarchy := range []string{"freezer", "systemd"} {
		if _, err := os.Stat("/sys/fs/cgroup/" + hierarchy + "/tasks"); err != nil {
			t.Skip("this machine has no v1 hierarchies; `make test-kernels` has")
		}
		require.NoError(t, os.Symlink("/sys/fs/cgroup/"+hierarchy, root+"/sys/fs/cgroup/"+hierarchy))
	}
	const task = "/aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee.web"
	start := func(function string, cgroups map[string]string) *testbed.Process {
		for hierarchy, name := range cgroups {
			for _, dir := range []string{top.Path, top.Path + name} {
				if dir = filepath.Join("/sys/fs/cgroup", hierarchy, dir); os.Mkdir(dir, 0o755) == nil {
					t.Cleanup(func() { assert.NoError(t, os.Remove(dir)) })
				}
			}
		}
		p := top.Start(workload, "wait", function, "400").Waiting()
		for hierarchy, name := range cgroups {
			require.NoError(t, os.WriteFile(filepath.Join("/sys/fs/cgroup", hierarchy, top.Path, name, "cgroup.procs"), []byte(strconv.Itoa(p.PID)), 0))
		}
		return p
	}

	unit := start("alpha", map[string]string{"systemd": "/nginx.service", "freezer": "/plain"})
	a := startAgent(t, top, func(c *Config) {
		c.RootPath, c.Cgroups.Exclude = root, []string{top.Path + "/secret.service"}
	})
	require.Len(t, a.pool.Status(), 1, "the freezer cgroup has a process, but is no target")
	rawExec := start("beta", map[string]string{"systemd": "/nomad.service", "freezer": task})
	secret := start("gamma", map[string]string{"systemd": "/secret.service"})
	for _, p := range []*testbed.Process{unit, rawExec, secret} {
		p.Resume().Wait()
	}
	samples := a.finish()

	assertMostlyIn(t, samples.Of(top.Path+"/nginx.service"), "main.alpha")
	assertMostlyIn(t, samples.Of(top.Path+task).With("nomad.task.name", "web"), "main.beta")
	assert.Empty(t, samples.In("main.gamma"))
	assert.Zero(t, a.count("samples_lost"))
}
