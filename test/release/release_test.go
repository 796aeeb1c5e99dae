//go:build release && linux && (amd64 || arm64)

package release

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

const module = "github.com/otelcol-perf/otelcol-perf"

// checkout is a clone of the last commit, tagged with the version that it names.
type checkout struct {
	t            *testing.T
	dir, version string
}

func newCheckout(t *testing.T) checkout {
	testbed.NeedRoot(t)
	c := checkout{t: t, dir: t.TempDir() + "/otelcol-perf"}
	testbed.Run(t, "git", "clone", "--quiet", "--no-tags", "../..", c.dir)
	c.version = c.shell(c.dir, `sed -n 's/^  version: //p' builder-config.yaml`)
	c.shell(c.dir, "git tag v"+c.version)
	return c
}

// shell runs a script in which the module's URL leads to the clone, and returns what it prints.
func (c checkout) shell(dir, script string) string {
	c.t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOPRIVATE="+module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+c.dir+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.Output()
	require.NoError(c.t, err, "%s: %s%s", script, out, log.String())
	return strings.TrimSpace(string(out))
}

// fetched is the version under which the go command knows the commit. The tag
// is not used, since the module cache would keep it for the real release.
func (c checkout) fetched() (version, commit string) {
	c.shell(c.dir, "git tag --delete v"+c.version)
	commit = c.shell(c.dir, "git rev-parse --short=12 HEAD")
	return c.shell(c.t.TempDir(), "go list -m -f '{{.Version}}' "+module+"@"+commit), commit
}

// assertProfiles runs a Collector outside any checkout, until it has named a workload's stack.
func assertProfiles(t *testing.T, program string, arguments ...string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	top, address := testbed.NewCgroup(t), listener.Addr().String()
	top.Child("shop.service").Start(testbed.Stacks(t, "gcc"), "leaf", "600000")
	log, err := os.Create(t.TempDir() + "/log")
	require.NoError(t, err)
	defer log.Close()
	top.Child("agent").StartLogged(log, "env", append([]string{"--chdir", t.TempDir(), program, "--set", "exporters.pprof.endpoint=" + address}, arguments...)...)
	testbed.WaitFor(t, "a named stack", func() bool {
		text, _ := os.ReadFile(log.Name())
		require.NotContains(t, string(text), "Error: ")
		response, err := http.Get("http://" + address + "/folded?service.name=shop")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		stacks, _ := io.ReadAll(response.Body)
		return regexp.MustCompile(`(?m)^_start;.*;descend;work;leaf `).Match(stacks)
	})
}

func TestTheArchiveAndThePackageAreReproducibleAndProfileTheMachine(t *testing.T) {
	c, other := newCheckout(t), newCheckout(t)
	c.shell(c.dir, "make dist")
	other.shell(other.dir, "umask 077; TZ=Asia/Tokyo make dist")
	sums := c.shell(c.dir+"/dist", "sha256sum --check --quiet SHA256SUMS; cat SHA256SUMS")
	assert.Equal(t, sums, other.shell(other.dir, "cat dist/SHA256SUMS"))
	assert.Len(t, strings.Split(sums, "\n"), 4)
	name := func(format string) string { return fmt.Sprintf(format, c.version, runtime.GOARCH) }

	t.Run("archive", func(t *testing.T) {
		dir := t.TempDir()
		c.shell(dir, "tar -xf "+c.dir+name("/dist/otelcol-perf_%s_linux_%s.tar.gz"))
		program := dir + name("/otelcol-perf_%s_linux_%s/otelcol-perf")
		assert.Equal(t, "otelcol-perf version "+c.version, c.shell(dir, program+" --version"))
		assertProfiles(t, program, "--config", "builtin:local")
	})
	t.Run("package", func(t *testing.T) {
		root := t.TempDir()
		dpkg := "dpkg --force-script-chrootless --log /dev/null --root " + root
		c.shell(root, "mkdir -p var/lib/dpkg; "+dpkg+" --install "+c.dir+name("/dist/otelcol-perf_%s_%s.deb"))
		enabled := root + "/etc/systemd/system/multi-user.target.wants/otelcol-perf.service"
		assert.FileExists(t, enabled)
		t.Run("installed", func(t *testing.T) { assertProfiles(t, root+"/usr/bin/otelcol-perf", "--config", "builtin:local") })
		c.shell(root, dpkg+" --purge otelcol-perf")
		assert.Empty(t, c.shell(root, "find . -name 'otelcol-perf*'"))
	})
}

func TestGoInstallProfilesTheMachine(t *testing.T) {
	c, dir := newCheckout(t), t.TempDir()
	version, commit := c.fetched()
	c.shell(dir, "GOBIN=$PWD go install "+module+"/cmd/otelcol-perf@"+version)
	assert.Equal(t, "otelcol-perf version "+c.version+"+"+commit, c.shell(dir, "./otelcol-perf --version"))
	assertProfiles(t, dir+"/otelcol-perf", "--config", "builtin:local")
}

func TestSomeoneElsesCollectorProfilesTheMachine(t *testing.T) {
	c, dir := newCheckout(t), t.TempDir()
	version, _ := c.fetched()
	for _, file := range []string{"builder-config.yaml", "config.yaml"} {
		text, err := os.ReadFile(filepath.Join(c.dir, "examples/own-collector", file))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(strings.ReplaceAll(string(text), module+" v"+c.version, module+" "+version)), 0o600))
	}
	builder := c.shell(c.dir, "go list -m -f '{{.Path}}@{{.Version}}' go.opentelemetry.io/collector/cmd/builder")
	c.shell(dir, "go run "+builder+" --config builder-config.yaml")
	assertProfiles(t, dir+"/build/my-collector", "--feature-gates", "service.profilesSupport", "--config", dir+"/config.yaml")
}
