package mesosreceiver

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
)

func TestATasksStatisticsArriveUnderItsNamesFromOldAndNewAgents(t *testing.T) {
	web := command("web")
	web.Statistics = `"cpus_limit":0.6,"cpus_user_time_secs":12.5,"cpus_system_time_secs":3.25,"cpus_nr_periods":90,"cpus_nr_throttled":4,
		"cpus_throttled_time_secs":0.5,"mem_limit_bytes":4096,"mem_rss_bytes":1024,"mem_total_bytes":2048,"mem_swap_bytes":0,"threads":7`
	old, current := running(t, web, command("bare")), running(t, web, command("bare"))
	old.SetOld(true)
	c := start(t, "agents: [%q, %q]", old.URL, current.URL)
	instances := map[string]bool{}
	for _, agent := range []*mesostest.Server{old, current} {
		p := c.await(live, rss, "web", agent.PID())
		assert.Equal(t, map[string]string{
			"mesos.agent.id": agent.AgentID(), "mesos.agent.pid": agent.PID(), "mesos.container.id": "web-container", "mesos.executor.id": "web",
			"mesos.framework.id": "marathon-id", "mesos.framework.name": "marathon", "mesos.task.name": "name-web",
			"service.name": "name-web", "host.name": "node.example", "service.instance.id": p.Labels["service.instance.id"],
		}, p.Labels)
		values := map[string]map[string]float64{"web": {}, "bare": {}}
		for _, p := range c.points().Where(func(p testbed.Point) bool { return p.Labels["mesos.agent.pid"] == agent.PID() }) {
			values[p.Labels["mesos.executor.id"]][strings.TrimPrefix(p.Name, "container.")+p.Labels["cpu.mode"]] = p.Value
			instances[p.Labels["service.instance.id"]] = true
		}
		assert.Equal(t, map[string]map[string]float64{"bare": {"memory.rss": 1024}, "web": {
			"cpu.limit": 0.6, "cpu.timeuser": 12.5, "cpu.timesystem": 3.25, "cpu.periods": 90, "cpu.throttled.periods": 4, "cpu.throttled.time": 0.5,
			"memory.limit": 4096, "memory.rss": 1024, "memory.usage": 2048, "memory.swap": 0, "pids.count": 7,
		}}, values)
	}
	assert.Len(t, instances, 4)
	assert.Contains(t, instances, start(t, "agents: [%q]", old.URL).await(live, rss, "web").Labels["service.instance.id"], "after a restart")
	assert.Empty(t, c.warnings())

	c.polls(2*2*namesLast, "web")
	assert.Less(t, current.Asked("/state"), current.Asked("/monitor/statistics")/2)
}

func TestATaskGoesByItsIDsUntilItIsKnownAndEndsOnceWhenItFinishes(t *testing.T) {
	agent := running(t, command("stays"))
	agent.Reply(map[string]string{"/monitor/statistics": mesostest.Statistics(command("stays"), command("job"))})
	c := start(t, "agents: [%q]", agent.URL)
	unnamed := c.await(live, rss, "job")
	assert.Equal(t, []string{"job", "marathon-id"}, []string{unnamed.Labels["service.name"], unnamed.Labels["mesos.framework.id"]})
	assert.NotContains(t, unnamed.Labels, "mesos.framework.name")

	agent.Run(command("stays"), command("job"))
	assert.Equal(t, unnamed.Labels["service.instance.id"], c.await(live, rss, "name-job").Labels["service.instance.id"])
	agent.Reply(map[string]string{"/monitor/statistics": mesostest.Statistics(command("stays"))})
	c.await(ended, rss, "name-job")
	c.polls(3, "stays")
	ends := c.points().Where(ended)
	require.Len(t, ends, 2)
	assert.Equal(t, unnamed.Labels, ends[0].Labels)
	assert.Equal(t, ends[1], c.points().Named(rss, "job").Last())
}

func TestEachPerfWindowIsAddedOnceEvenAcrossAnOutage(t *testing.T) {
	window := func(timestamp, cycles int) mesostest.Task {
		task := command("web")
		task.Statistics += fmt.Sprintf(`,"perf":{"timestamp":%d,"duration":10,"cycles":%d}`, timestamp, cycles)
		return task
	}
	agent := running(t, window(100, 5))
	c := start(t, "agents: [%q]", agent.URL)
	c.polls(3, "web")
	first := c.await(is(5), "perf.event.count", "cycles")

	agent.Intercept("/", mesostest.Status(http.StatusInternalServerError))
	c.await(ended, "perf.event.count")
	agent.Intercept("/", nil)
	c.polls(2, "web")
	agent.Run(window(160, 7))
	c.polls(3, "web")
	last := c.points().Named("perf.event.count").Last()
	assert.Equal(t, []float64{12, 20}, []float64{last.Value, c.points().Named("perf.event.time", "cycles").Last().Value})
	assert.Equal(t, first.Start, last.Start)
	assert.True(t, last.Monotonic)
}

func TestAnExecutorThatRestartsUnderItsIDStartsItsCountersAgain(t *testing.T) {
	task := command("web")
	task.Statistics = `"cpus_user_time_secs":50,"cpus_system_time_secs":5,"perf":{"timestamp":1,"duration":10,"cycles":900}`
	agent := running(t, task)
	c := start(t, "agents: [%q]", agent.URL)
	before := c.await(is(50), "container.cpu.time", "user")
	c.await(func(p testbed.Point) bool { return p.Time.After(before.Time) }, "container.cpu.time", "user")

	task.Statistics = `"cpus_user_time_secs":1,"cpus_system_time_secs":0,"perf":{"timestamp":2,"duration":10,"cycles":3}`
	agent.Reply(map[string]string{"/state": strings.ReplaceAll(agent.State(task), "web-container", "second"), "/monitor/statistics": mesostest.Statistics(task)})
	assert.True(t, c.await(is(1), "container.cpu.time", "user", "second").Start.After(before.Start))
	c.await(is(3), "perf.event.count", "second")
	c.await(ended, "container.cpu.time", "web-container")
}

func TestEveryMetricIsInTheREADMEAndIsDefinedAsThePerfReceivers(t *testing.T) {
	readme, err := os.ReadFile("README.md")
	require.NoError(t, err)
	manual, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(t, err)
	require.NotEmpty(t, all)
	for _, m := range all {
		assert.Contains(t, string(readme), "| `"+m.Name+"` |")
		row := fmt.Sprintf("| `%s` | %s | `%s` |", m.Name, []string{"counter", "level", "gauge"}[m.Kind], m.Unit)
		for _, key := range m.Keys {
			row += " `" + key + "`"
		}
		assert.Contains(t, string(manual), row+" |")
	}
}
