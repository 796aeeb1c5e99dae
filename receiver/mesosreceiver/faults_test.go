package mesosreceiver

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
)

func TestAFailingAgentGivesOneWarningEndsItsSeriesAndComesBack(t *testing.T) {
	elsewhere := running(t, command("elsewhere"))
	for name, fault := range map[string]http.HandlerFunc{
		"refusal":  mesostest.Status(http.StatusServiceUnavailable),
		"redirect": mesostest.Redirect(elsewhere),
		"page":     func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<p>" + mesostest.Secret)) },
		"hang-up":  func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			good, bad := running(t, command("good")), running(t, command("bad"))
			c := start(t, `agents: [%q, "http://me:%s@%s"]`, good.URL, mesostest.Secret, bad.Address)
			c.await(live, rss, "bad")
			bad.Intercept("/monitor", fault)
			c.await(ended, rss, "bad")
			c.awaitFailures(4)
			assert.Equal(t, []int64{1, 0}, []int64{c.metric("mesos_up", "agent", good.URL), c.metric("mesos_up", "agent", bad.URL)})
			bad.Intercept("/monitor", nil)
			c.await(live, rss, "bad")

			require.Len(t, c.warnings(), 1)
			assert.Contains(t, c.warnings()[0], bad.URL)
			assert.Len(t, c.points().Where(ended), 1)
			assert.Nil(t, elsewhere.Header())
		})
	}
}

func TestRetriesAreSpacedOutUpToALimit(t *testing.T) {
	var a attempts
	var tried []int
	for interval := range 35 {
		if a.due() {
			tried = append(tried, interval)
			if interval < 30 {
				assert.Equal(t, interval == 0, a.record(errors.New("down")))
			} else {
				assert.Equal(t, interval == 31, a.record(nil))
			}
		}
	}
	assert.Equal(t, []int{0, 1, 3, 7, 15, 23, 31, 32, 33, 34}, tried)
}

func TestAnAgentThatHangsHoldsUpNoOther(t *testing.T) {
	good, hung := running(t, command("good")), running(t)
	hung.Intercept("/", mesostest.Hang)
	c := start(t, "{concurrency: 1, agents: [%q, %q]}", hung.URL, good.URL)
	testbed.WaitFor(t, "the request", func() bool { return hung.Header() != nil })
	c.polls(5, "good")
	assert.EqualValues(t, -1, c.metric("mesos_up", "agent", hung.URL), "the other waited for its timeout")
	assert.Positive(t, c.metric("mesos_dropped", "reason", "late"))

	impatient := start(t, "{timeout: 10ms, agents: [%q]}", hung.URL)
	impatient.awaitFailures(1)
}

func TestNoMorePollsRunThanTheLanesHold(t *testing.T) {
	l := newLanes(2)
	l.slow = make(chan struct{}, 3)
	var asking, delivered atomic.Int32
	var polls sync.WaitGroup
	release := make(chan struct{})
	for range 20 {
		polls.Go(func() {
			l.run(t.Context(), false, func() {
				assert.LessOrEqual(t, asking.Add(1), int32(5))
				<-release
				asking.Add(-1)
			}, func() { delivered.Add(1) })
		})
	}
	testbed.WaitFor(t, "both lanes to fill", func() bool { return asking.Load() >= 5 })
	close(release)
	polls.Wait()
	assert.Equal(t, []int{20, 0, 0}, []int{int(delivered.Load()), len(l.fast), len(l.slow)})
}

func TestWhileTheStateIsRefusedOldTasksKeepTheirNamesAndNewOnesHaveIDs(t *testing.T) {
	agent := running(t, command("old"))
	c := start(t, "agents: [%q]", agent.URL)
	c.await(live, rss, "name-old")
	agent.Intercept("/state", mesostest.Status(http.StatusForbidden))
	agent.Run(command("old"), command("new"))
	c.awaitFailures(3)
	assert.Equal(t, "new", c.await(live, rss, "new").Labels["service.name"])
	assert.Empty(t, c.points().Where(ended))
	assert.Len(t, c.warnings(), 1)

	agent.Intercept("/state", nil)
	c.await(live, rss, "name-new")
}

func TestAMalformedTaskIsNamedOnceAndKeepsItsOtherFigures(t *testing.T) {
	bad := command("bad")
	bad.Statistics += `,"cpus_limit":"` + mesostest.Secret + `"`
	c := start(t, "agents: [%q]", running(t, bad, command("good")).URL)
	c.polls(3, "bad")
	c.await(live, rss, "good")
	assert.Empty(t, c.points().Named("container.cpu.limit"))
	require.Len(t, c.warnings(), 1)
	assert.Contains(t, c.warnings()[0], `executor "bad"`)
	assert.GreaterOrEqual(t, c.metric("mesos_dropped", "reason", "malformed"), int64(3))
}

func TestRefusedPointsAreCountedWithOneWarning(t *testing.T) {
	agent, c := running(t, command("web")), &collector{}
	c.refuse.Store(true)
	c.start(t, "agents: [%q]", agent.URL)
	testbed.WaitFor(t, "refusals", func() bool {
		return c.metric("receiver_refused_metric_points", "transport", "http") >= 3
	})
	c.refuse.Store(false)
	c.await(live, rss, "web")
	assert.Equal(t, "The pipeline refused metrics map[error:full]", strings.Join(c.warnings(), "\n"))
}
