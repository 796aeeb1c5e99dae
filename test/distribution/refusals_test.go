//go:build linux && (amd64 || arm64)

package distribution

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func fail(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	out, err := cmd.CombinedOutput()
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit, "%s", out)
	require.Equal(t, 1, exit.ExitCode(), "%s", out)
	return string(out)
}

func TestValidateNamesTheKeyAndWhatIsAllowed(t *testing.T) {
	testbed.Run(t, binary(t), "validate", "--config", "builtin:local")
	for settings, want := range map[string]string{
		`interval: 5s`:                    `unknown key "interval": the keys are collection_interval, root_path, cgroups, samplers, counters`,
		`samplers: [{event: cpu-clocks}]`: `samplers[0]::event: "cpu-clocks" is not an event: did you mean cpu-clock?`,
		`samplers: [{frequency: 0}]`:      `samplers[0]::frequency: 0 is not from 1 to 1000`,
		`cgroups: {exclude: ["/a/[b"]}`:   `cgroups::exclude[0]: "/a/[b" is not a glob on a cgroup path`,
	} {
		assert.Contains(t, fail(t, exec.Command(binary(t), "validate", "--config", "builtin:local", "--config", "yaml:receivers::perf: {"+settings+"}")), want)
	}
	assert.Contains(t, fail(t, exec.Command(binary(t), "validate", "--config", "builtin:remote")), "the only one is builtin:local")
}

func TestCheckAcceptsThisMachine(t *testing.T) {
	testbed.NeedRoot(t)
	out := testbed.Run(t, binary(t), "check")
	assert.Regexp(t, `ok +perf events`, out)
	assert.Contains(t, out, "This machine can be profiled.")
}

func TestEachLackIsNamedWithItsRemedy(t *testing.T) {
	hiding := func(dir string) func([]string) *exec.Cmd {
		return func(command []string) *exec.Cmd {
			testbed.NeedRoot(t)
			cmd := exec.Command("sh", append([]string{"-c", `mount -t tmpfs none "$0" && exec "$@"`, dir}, command...)...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
			return cmd
		}
	}
	unprivileged := func(command []string) *exec.Cmd {
		cmd := exec.Command(command[0], command[1:]...)
		if os.Geteuid() == 0 {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		return cmd
	}
	for _, c := range []struct {
		subject, remedy string
		run             func([]string) *exec.Cmd
	}{
		{"privilege", "run as root", unprivileged},
		{"BTF", "CONFIG_DEBUG_INFO_BTF=y", hiding("/sys/kernel/btf")},
		{"cgroups", "mount -t cgroup2", hiding("/sys/fs/cgroup")},
	} {
		assert.Regexp(t, "MISSING +"+c.subject+" .*"+c.remedy+".*\n +cost: no profiles", fail(t, c.run([]string{binary(t), "check"})))

		a := newAgent(t)
		dir, err := os.MkdirTemp("", "profiles")
		require.NoError(t, err)
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		require.NoError(t, os.Chmod(dir, 0o777))
		a.dir = dir
		lines := strings.Split(strings.TrimSpace(fail(t, c.run(a.command("")))), "\n")
		assert.Regexp(t, "^Error: .*cannot profile this machine: "+c.subject+": .*"+c.remedy, lines[len(lines)-1])
	}
}
