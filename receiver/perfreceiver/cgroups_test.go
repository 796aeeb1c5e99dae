//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestAGlobInTheWrongLetterCaseGivesOneWarning(t *testing.T) {
	top := testbed.NewCgroup(t)
	secret := top.Child("Secret.service")
	a := startAgent(t, top, func(c *Config) { c.Cgroups.Exclude = []string{top.Path + "/secret.*", top.Path + "/later"} })
	warnings := a.logs.FilterMessageSnippet("cgroups::exclude matches no cgroup").All()
	require.Len(t, warnings, 1)
	assert.Equal(t, map[string]any{"glob": top.Path + "/secret.*", "cgroup": secret.Path}, warnings[0].ContextMap())
}

func TestOnAHybridHostMesosTasksAreTargetsUnderV1AndAWarningOtherwise(t *testing.T) {
	top, workload, root := testbed.NewCgroup(t), testbed.GoWorkload(t), t.TempDir()
	if _, err := os.Stat("/sys/fs/cgroup/freezer/tasks"); err != nil || top.Dir != "/sys/fs/cgroup/unified"+top.Path {
		t.Skip("this machine's cgroups are not hybrid; `make test-kernels` has such")
	}
	const id = "12345678-1c6b-4a3f-8d57-000000000001"
	freezer, task := "/sys/fs/cgroup/freezer"+top.Path, "/mesos/"+id
	for _, dir := range []string{freezer, freezer + "/mesos", freezer + task} {
		require.NoError(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() { assert.NoError(t, os.Remove(dir)) })
	}

	// This root has the test's own freezer cgroup as a whole hierarchy, so that /mesos is at the top.
	require.NoError(t, os.MkdirAll(root+"/sys/fs/cgroup", 0o755))
	for link, to := range map[string]string{"devices": "/sys/devices", "fs/cgroup/unified": "/sys/fs/cgroup/unified", "fs/cgroup/freezer": freezer} {
		require.NoError(t, os.Symlink(to, root+"/sys/"+link))
	}
	for version, want := range map[string]int{"auto": 1, "v1": 0, "v2": 0} {
		a := startAgent(t, top, func(c *Config) { c.RootPath, c.Cgroups.Version = root, version })
		a.finish()
		assert.Equal(t, want, a.logs.FilterMessageSnippet("Set cgroups::version to v1").Len(), version)
	}

	p := top.Child("mesos-agent.service").Start(workload, "wait", "alpha", "400").Waiting()
	require.NoError(t, os.WriteFile(freezer+task+"/cgroup.procs", []byte(strconv.Itoa(p.PID)), 0))
	a := startAgent(t, top, configured(t, "cgroups: {version: v1}"))
	p.Resume().Wait()
	assertMostlyIn(t, a.finish().Of(top.Path+task).With("mesos.container.id", id), "main.alpha")
}
