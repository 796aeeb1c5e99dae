//go:build linux && (amd64 || arm64)

package distribution

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

var built struct {
	sync.Once
	dir, binary string
}

func TestMain(m *testing.M) {
	code := m.Run()
	_ = os.RemoveAll(built.dir)
	os.Exit(code)
}

// binary builds the distribution once, where any user may run it.
func binary(t testing.TB) string {
	built.Do(func() {
		var err error
		built.dir, err = os.MkdirTemp("", "otelcol-perf")
		require.NoError(t, err)
		require.NoError(t, os.Chmod(built.dir, 0o755))
		built.binary = testbed.Agent(t, built.dir)
	})
	require.NotEmpty(t, built.binary, "the build failed in an earlier test")
	return built.binary
}

// agent is builtin:local, on ports and in a directory of its own.
type agent struct {
	*testbed.Process
	t      testing.TB
	cgroup *testbed.Cgroup
	dir    string
	// metrics is the port of the agent's own, and targets that of its targets'.
	query, health, metrics, targets int
	// config is YAML to merge over the rest.
	config string
}

func freePort(t testing.TB) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

func newAgent(t testing.TB) *agent {
	return &agent{t: t, dir: t.TempDir(), query: freePort(t), health: freePort(t), metrics: freePort(t), targets: freePort(t)}
}

// command is the agent's command line, with the given settings for the receiver.
func (a *agent) command(receiver string) []string {
	return []string{binary(a.t), "--config", "builtin:local", "--config", fmt.Sprintf(`yaml:{
		receivers: {perf: {%s}},
		exporters: {pprof: {directory: %q, endpoint: "127.0.0.1:%d"}, prometheus: {endpoint: "127.0.0.1:%d"}},
		extensions: {health_check: {http: {endpoint: "127.0.0.1:%d"}}},
		service: {telemetry: {metrics: {readers: [{pull: {exporter: {prometheus: {host: 127.0.0.1, port: %d}}}}]}}}}`,
		receiver, filepath.Join(a.dir, "profiles"), a.query, a.targets, a.health, a.metrics), "--config", "yaml:" + cmp.Or(a.config, "{}")}
}

func (a *agent) start(receiver string, wrapper ...string) *agent {
	a.t.Helper()
	log, err := os.Create(filepath.Join(a.dir, "log"))
	require.NoError(a.t, err)
	defer log.Close()
	command := slices.Concat(wrapper, a.command(receiver))
	a.cgroup = testbed.NewCgroup(a.t)
	a.Process = a.cgroup.StartLogged(log, command[0], command[1:]...)
	a.t.Cleanup(func() {
		if a.t.Failed() {
			a.t.Log(a.log())
		}
	})
	testbed.WaitFor(a.t, "the agent to be ready", func() bool {
		log := a.log()
		require.NotContains(a.t, log, "Error: ")
		return strings.Contains(log, "Everything is ready")
	})
	return a
}

func (a *agent) log() string {
	text, _ := os.ReadFile(filepath.Join(a.dir, "log"))
	return string(text)
}

// get keeps its connection open between calls. The status is zero if there was no answer.
func get(port int, path string) (status int, body string) {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", port, path))
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(data)
}

func (a *agent) samples(query string) testbed.Samples {
	a.t.Helper()
	status, body := get(a.query, "/pprof?"+query)
	if status == http.StatusNotFound {
		return nil
	}
	require.Equal(a.t, http.StatusOK, status, body)
	p, err := profile.ParseData([]byte(body))
	require.NoError(a.t, err)
	return testbed.FromPprof(p)
}

// count is metric for the perf receiver.
func (a *agent) count(name string, label ...string) float64 {
	a.t.Helper()
	return a.metric("perf_"+name, label...)
}

// metric sums the series of one of the agent's metrics, or those with a label.
func (a *agent) metric(name string, label ...string) (total float64) {
	a.t.Helper()
	status, body := get(a.metrics, "/metrics")
	require.Equal(a.t, http.StatusOK, status, body)
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "otelcol_"+name) && (len(label) == 0 || strings.Contains(line, label[0])) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			require.NoError(a.t, err)
			total += value
		}
	}
	return total
}

// only is the receiver's settings for one test's cgroups, with a short interval.
func only(top *testbed.Cgroup) string {
	return fmt.Sprintf(`collection_interval: 1s, samplers: [{frequency: 251}], cgroups: {include: ["%s/**"]}`, top.Path)
}
