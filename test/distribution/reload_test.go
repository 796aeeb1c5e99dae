//go:build linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// unitCommand is one of the systemd unit's commands, with its variables expanded as systemd does.
func unitCommand(t *testing.T, key string, variables map[string]string) *exec.Cmd {
	if testbed.InGuest() {
		t.Skip("a guest has no sources")
	}
	unit, err := os.ReadFile("../../deploy/systemd/otelcol-perf.service")
	require.NoError(t, err)
	lines := regexp.MustCompile(`(?m)^`+key+`=/usr/local/bin/otelcol-perf (.*)`).FindAllSubmatch(unit, -1)
	require.Len(t, lines, 1, key)
	return exec.Command(binary(t), strings.Fields(os.Expand(string(lines[0][1]), func(name string) string { return variables[name] }))...)
}

// service is the unit's agent. It needs no privilege, since it has a scrape target in place of the perf receiver.
type service struct {
	*agent
	command *exec.Cmd
}

func startService(t *testing.T) *service {
	s := &service{agent: newAgent(t)}
	s.write("base.yaml", fmt.Sprintf(`
receivers: {pprof_scrape: {targets: [{endpoint: "http://127.0.0.1:%d", attributes: {service.name: "${file:name.txt}"}}]}}
exporters: {pprof: {endpoint: "127.0.0.1:${env:VIEWER_PORT}"}}
service:
  extensions: []
  pipelines: {profiles: {receivers: [pprof_scrape]}, metrics: {receivers: [otlp], exporters: [debug]}}
  telemetry: {metrics: {readers: [{pull: {exporter: {prometheus: {host: 127.0.0.1, port: %d}}}}]}}`, s.health, s.metrics))
	s.write("otlp.yaml", `receivers: {otlp: {protocols: {http: {endpoint: "127.0.0.1:0"}}}}`+"\nexporters: {debug: {}}")
	s.write("name.txt", "first")
	s.write("edited.yaml", "{}")
	log, err := os.Create(filepath.Join(s.dir, "log"))
	require.NoError(t, err)
	defer log.Close()

	s.command = unitCommand(t, "ExecStart", map[string]string{"OTELCOL_PERF_ARGS": "--config base.yaml --config otlp.yaml --config edited.yaml"})
	s.command.Dir, s.command.Env, s.command.Stderr = s.dir, []string{"VIEWER_PORT=" + strconv.Itoa(s.query)}, log
	require.NoError(t, s.command.Start())
	t.Cleanup(func() {
		_ = s.command.Process.Kill()
		_ = s.command.Wait() // it reports the signal
		if t.Failed() {
			t.Log(s.log())
		}
	})
	s.awaitStart(1)
	return s
}

func (s *service) write(name, text string) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// awaitStart returns the status once the pipelines have started so many times.
func (s *service) awaitStart(times int) string {
	s.t.Helper()
	testbed.WaitFor(s.t, "the pipelines to start", func() bool { return strings.Count(s.log(), "Everything is ready") == times })
	code, body := get(s.query, "/status.json")
	require.Equal(s.t, http.StatusOK, code, body)
	return body
}

func TestTheUnitReloadsOnlyAValidConfiguration(t *testing.T) {
	s := startService(t)
	// It runs elsewhere, and with none of the agent's arguments or environment.
	reload := func() (string, error) {
		out, err := unitCommand(t, "ExecReload", map[string]string{"MAINPID": strconv.Itoa(s.command.Process.Pid)}).CombinedOutput()
		return string(out), err
	}

	s.write("name.txt", "second")
	s.write("edited.yaml", "receivers: {pprof_scrape: {collection_interval: often}}")
	out, err := reload()
	assert.Error(t, err)
	assert.Regexp(t, `(?s)collection_interval.*was not reloaded`, out)
	assert.Contains(t, s.awaitStart(1), `"service.name":"first"`)

	s.write("edited.yaml", "{}")
	out, err = reload()
	require.NoError(t, err, out)
	assert.Contains(t, s.awaitStart(2), `"service.name":"second"`)
	assert.Equal(t, 1, strings.Count(s.log(), "Received signal"), "the invalid one did not interrupt the agent")
}

func TestAfterAFailedReloadTheAgentGoesOnAsItWas(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	s, starts := startService(t), 1
	hangUp := func() string {
		require.NoError(t, s.command.Process.Signal(syscall.SIGHUP))
		starts++
		return s.awaitStart(starts)
	}
	s.write("name.txt", "second")
	assert.Contains(t, hangUp(), `"service.name":"second"`)

	s.write("name.txt", "third")
	for cause, config := range map[string]string{
		"collection_interval":    "receivers: {pprof_scrape: {collection_interval: often}}",
		"yaml":                   "receivers: [",
		"absent.txt":             "exporters: {pprof: {directory: '${file:absent.txt}'}}",
		"is not supported":       "service: {pipelines: {profiles: {exporters: [prometheus]}}}",
		"address already in use": fmt.Sprintf("exporters: {pprof: {endpoint: %q}}", taken.Addr()),
	} {
		before := len(s.log())
		s.write("edited.yaml", config)
		report := hangUp()
		assert.Contains(t, report, `"service.name":"second"`, cause)
		assert.Contains(t, report, "The last reload failed", cause)
		assert.Regexp(t, `(?s)Error: .*`+cause+`.*Going on with the previous configuration`, s.log()[before:])
		code, _ := get(s.metrics, "/metrics")
		assert.Equal(t, http.StatusOK, code, cause)
	}

	s.write("edited.yaml", "{}")
	report := hangUp()
	assert.Contains(t, report, `"service.name":"third"`)
	assert.NotContains(t, report, "The last reload failed")
}

func TestAStopDuringAFailingReloadEndsTheAgent(t *testing.T) {
	s := startService(t)
	// The reload waits at the pipe until the request to stop has been sent.
	path := filepath.Join(s.dir, "edited.yaml")
	require.NoError(t, os.Remove(path))
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	var pipe *os.File
	testbed.WaitFor(t, "the reload", func() bool {
		var err error
		require.NoError(t, s.command.Process.Signal(syscall.SIGHUP))
		pipe, err = os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		return err == nil
	})
	require.NoError(t, s.command.Process.Signal(syscall.SIGTERM))
	_, err := pipe.WriteString("receivers: [")
	require.NoError(t, err)
	require.NoError(t, pipe.Close())
	testbed.WaitFor(t, "the agent to end", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", s.command.Process.Pid))
		return strings.Contains(string(stat), ") Z ")
	})
}
