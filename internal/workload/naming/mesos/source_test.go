package mesos

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target/identity"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// feed polls once.
type feed struct {
	naming.Feed
	names    map[string]map[string]string
	warnings []error
}

func (f *feed) Warn(err error) { f.warnings = append(f.warnings, err) }

func (f *feed) Poll(_ context.Context, _, _ time.Duration, fetch func() error) error { return fetch() }

func (f *feed) Publish(entries map[naming.Key]naming.Entry) {
	f.names = map[string]map[string]string{}
	for key, entry := range entries {
		if key.Kind == naming.ByMesosContainer {
			f.names[key.ID] = entry.Attributes
		}
	}
}

func watch(agent *mesostest.Server) (*feed, error) {
	f := &feed{}
	return f, New(&apiclient.Client{HTTP: http.DefaultClient, Endpoint: agent.URL}).Watch(context.Background(), f)
}

func TestOnlyMesosContainersAreClaimedAndANestedOneByItsOwnID(t *testing.T) {
	const top, child = "d2a74e90-1c6b-4a3f-8d57-b09e3f6c21aa", "61f0b8c3-7e24-4d9a-a5b1-3c8e0d47f912"
	for path, want := range map[string]naming.Key{
		"/mesos/" + top: {Kind: naming.ByMesosContainer, ID: top},
		"/mesos/" + top + "/mesos/" + child + "/leaf": {Kind: naming.ByMesosContainer, ID: child},
		"/mesos/slave":                {},
		"/system.slice/nginx.service": {},
	} {
		assert.Equal(t, want, New(nil).Claim(naming.Subject{Path: path, Attributes: identity.FromPath(path).Attributes}), path)
	}
}

func TestACommandTaskIsNamedByOldAndNewAgents(t *testing.T) {
	agent := mesostest.NewServer(t)
	agent.Run(mesostest.Task{Framework: "marathon", ID: "web.1", Name: "web"})
	for _, old := range []bool{false, true} {
		agent.SetOld(old)
		f, err := watch(agent)
		require.NoError(t, err)
		assert.Equal(t, map[string]map[string]string{"web.1-container": {
			"mesos.agent.id": agent.AgentID(), "mesos.executor.id": "web.1", "mesos.framework.id": "marathon-id",
			"mesos.framework.name": "marathon", "mesos.task.name": "web", "service.name": "web",
		}}, f.names)
		assert.Empty(t, f.warnings)
	}
}

func TestBeforeMesos018AContainerIsKnownByItsExecutorsUUID(t *testing.T) {
	const run = "d2a74e90-1c6b-4a3f-8d57-b09e3f6c21aa"
	agent := mesostest.NewServer(t)
	agent.SetOld(true)
	agent.Reply(map[string]string{"/state": `{"id":"S0","frameworks":[{"id":"F","name":"marathon","executors":[
		{"id":"web.1","uuid":"` + run + `","tasks":[{"id":"web.1","name":"web"}]}]}]}`})
	f, err := watch(agent)
	require.NoError(t, err)
	key := New(nil).Claim(naming.Subject{Attributes: identity.FromPath("/mesos/framework_F_executor_web.1_tag_" + run).Attributes})
	assert.Equal(t, "web", f.names[key.ID]["service.name"])
}

func TestNestedAndCompletedContainersAreNamedBesideAMalformedOne(t *testing.T) {
	in := func(id string) string {
		return fmt.Sprintf(`"statuses":[{"container_status":{"container_id":{"value":%q,"parent":{"value":"c-pod"}}}},{}]`, id)
	}
	agent := mesostest.NewServer(t)
	agent.Reply(map[string]string{"/state": `{"id":"S0","frameworks":[{"id":"F","name":"marathon","executors":[
		{"id":"pod","container":"c-pod","tasks":[{"id":"1","name":"app",` + in("c-app") + `},{"id":"2","name":"proxy",` + in("c-proxy") + `}],
			"completed_tasks":[{"id":"3","name":"setup",` + in("c-setup") + `}]},
		{"id":"new","container":"c-new","queued_tasks":[{"id":"new","name":"starting"}]},
		{"id":"bad","container":"c-bad","tasks":[{"id":"bad.1","name":["sesame"]}]}],
		"completed_executors":[{"id":"job","container":"c-job","completed_tasks":[{"id":"job","name":"backup"}]}]}],
		"completed_frameworks":[{"id":"G","name":"once","completed_executors":[{"id":"x","container":"c-x","completed_tasks":[{"id":"x","name":"report"}]}]}]}`})
	f, err := watch(agent)
	require.NoError(t, err)
	services := map[string]string{}
	for container, attributes := range f.names {
		services[container] = attributes["service.name"]
	}
	assert.Equal(t, map[string]string{
		"c-pod": "pod", "c-app": "app", "c-proxy": "proxy", "c-setup": "setup", "c-new": "starting", "c-bad": "bad", "c-job": "backup", "c-x": "report",
	}, services)
	assert.NotContains(t, f.names["c-pod"], "mesos.task.name")
	assert.Equal(t, "pod", f.names["c-app"]["mesos.executor.id"])
	require.Len(t, f.warnings, 1)
	assert.EqualError(t, f.warnings[0], `executor "bad": task "bad.1": the field "name" has the wrong type`)
}

func TestARefusalIsAFailureAndPublishesNothing(t *testing.T) {
	agent := mesostest.NewServer(t)
	agent.Intercept("/", mesostest.Status(http.StatusForbidden))
	f, err := watch(agent)
	require.EqualError(t, err, "GET /state: 403 Forbidden")
	assert.Nil(t, f.names)
}

func TestALongHistoryLeavesRoomForWhatRuns(t *testing.T) {
	var state mesos.State
	for i := range mesos.MaxItems {
		state.Executors = append(state.Executors, mesos.Executor{Container: strconv.Itoa(i), Completed: i > 0})
	}
	entries, complete := entriesOf(state)
	assert.False(t, complete)
	assert.Len(t, entries, maxWithCompleted)
	assert.Contains(t, entries, naming.Key{Kind: naming.ByMesosContainer, ID: "0"})
}
