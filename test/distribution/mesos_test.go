//go:build linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
)

func TestTheMesosExampleServesExactlyTheTaskExportersNamesAndLabels(t *testing.T) {
	if testbed.InGuest() {
		t.Skip("a guest has no sources")
	}
	const statistics = `"cpus_limit":0.6,"cpus_user_time_secs":12.5,"cpus_system_time_secs":3.25,"cpus_nr_throttled":4,` +
		`"mem_limit_bytes":4096,"mem_rss_bytes":1024,"perf":{"timestamp":1,"duration":10,"cycles":5}`
	web := mesostest.Task{Framework: "marathon", ID: "web.1", Name: "web", Statistics: statistics}
	unknown := mesostest.Task{Framework: "chronos", ID: "job.7", Statistics: statistics}
	mesos, port := mesostest.NewServer(t), freePort(t)
	mesos.Reply(map[string]string{"/state": mesos.State(web), "/monitor/statistics": mesostest.Statistics(web, unknown)})

	var log strings.Builder
	collector := exec.Command(binary(t), "--config", "../../examples/mesos.yaml", "--config", fmt.Sprintf(`yaml:{
		receivers: {mesos: {collection_interval: 1s, agents: [%q]}}, exporters: {prometheus: {endpoint: "127.0.0.1:%d"}},
		service: {telemetry: {metrics: {level: none}}}}`, mesos.URL, port))
	collector.Stderr = &log
	require.NoError(t, collector.Start())
	exited := make(chan struct{})
	go func() {
		_ = collector.Wait() // it is killed
		close(exited)
	}()
	t.Cleanup(func() {
		_ = collector.Process.Kill()
		<-exited
		assert.NotContains(t, log.String(), mesostest.Secret)
		assert.NotRegexp(t, `\t(warn|error)\t`, log.String())
	})
	served := func(done func(lines []string) bool) (lines []string) {
		testbed.WaitFor(t, "the metrics", func() bool {
			select {
			case <-exited:
				require.FailNow(t, "the collector exited", log.String())
			default:
			}
			status, body := get(port, "/metrics")
			lines = slices.DeleteFunc(strings.Split(body, "\n"), func(line string) bool { return line == "" || line[0] == '#' })
			return status == http.StatusOK && done(lines)
		})
		return lines
	}
	linesOf := func(executor, framework, task string) (lines []string) {
		for name, value := range map[string]string{
			"cpus_limit": "0.6", "cpus_system_time_seconds": "3.25", "cpus_user_time_seconds": "12.5", "mem_limit_bytes": "4096", "mem_rss_bytes": "1024",
		} {
			lines = append(lines, fmt.Sprintf("mesos_task_%s{executor_id=%q,framework=%q,slave_pid=%q,task=%q} %s", name, executor, framework, mesos.PID(), task, value))
		}
		return lines
	}

	assert.ElementsMatch(t, append(linesOf("web.1", "marathon", "web"), linesOf("job.7", "chronos-id", "job.7")...),
		served(func(lines []string) bool { return len(lines) >= 10 }))
	mesos.Run(web)
	assert.ElementsMatch(t, linesOf("web.1", "marathon", "web"), served(func(lines []string) bool { return len(lines) <= 5 }))
}
