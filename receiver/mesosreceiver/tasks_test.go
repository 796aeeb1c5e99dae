package mesosreceiver

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/series"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
)

const cpu = "container.cpu.time"

func using(user, system int) mesostest.Task {
	task := command("web")
	task.Statistics += fmt.Sprintf(`,"cpus_user_time_secs":%d,"cpus_system_time_secs":%d`, user, system)
	return task
}

func TestCPUTimeGoesOnFromWhereItWasWhenAChildExits(t *testing.T) {
	agent := running(t, using(50, 5))
	c := start(t, "agents: [%q]", agent.URL)
	first := c.await(is(50), cpu, "user")

	agent.Run(using(30, 6))
	c.await(is(6), cpu, "system")
	agent.Run(using(32, 6))
	c.await(is(52), cpu, "user")
	for _, p := range c.points().Named(cpu, "user") {
		assert.Contains(t, []float64{50, 52}, p.Value)
		assert.Equal(t, first.Start, p.Start)
	}
}

func TestAnExecutorThatRepliesLeaveOutComesBackWithItsHistory(t *testing.T) {
	agent := running(t, using(50, 5), command("stays"))
	c := start(t, "agents: [%q]", agent.URL)
	first := c.await(is(50), cpu, "user")

	agent.Reply(map[string]string{"/monitor/statistics": mesostest.Statistics(command("stays"))})
	c.await(ended, cpu, "user")
	c.polls(2*keptPolls, "stays")
	agent.Run(using(51, 5), command("stays"))
	assert.Equal(t, first.Start, c.await(is(51), cpu, "user").Start)
	assert.Len(t, c.points().Named(cpu, "user").Where(ended), 1)
}

func TestAMissingExecutorIsForgottenInTheEnd(t *testing.T) {
	listed, unlisted := mesos.Key{Executor: "listed"}, mesos.Key{Executor: "unlisted"}
	ts := tasks{known: map[mesos.Key]*task{listed: {resource: series.NewResource(nil)}, unlisted: {resource: series.NewResource(nil)}}}
	kept := map[mesos.Key]int{}
	for range 2 * keptPollsIfListed {
		ts.endMissing(mesos.Usage{}, time.Now(), map[mesos.Key]mesos.Executor{listed: {}})
		for key := range ts.known {
			kept[key]++
		}
	}
	assert.Equal(t, map[mesos.Key]int{listed: keptPollsIfListed, unlisted: keptPolls}, kept)
}
