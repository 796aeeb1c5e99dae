package mesos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
)

func TestNoneOfATasksThousandLabelsIsExported(t *testing.T) {
	labels := make([]string, 1000)
	for i := range labels {
		labels[i] = fmt.Sprintf(`{"key":"key%d","value":"value%[1]d"}`, i)
	}
	agent := mesostest.NewServer(t)
	agent.Reply(map[string]string{"/state": fmt.Sprintf(`{"id":"S0","frameworks":[{"id":"F","name":"marathon","executors":[
		{"id":"web.1","container":"c-web","labels":[%s],"tasks":[{"id":"web.1","labels":[%[1]s],"name":"web"}]}]}]}`, strings.Join(labels, ","))})
	f, err := watch(agent)
	require.NoError(t, err)
	assert.Equal(t, map[string]map[string]string{"c-web": {
		"mesos.agent.id": "S0", "mesos.executor.id": "web.1", "mesos.framework.id": "F",
		"mesos.framework.name": "marathon", "mesos.task.name": "web", "service.name": "web",
	}}, f.names)
	assert.Empty(t, f.warnings)
}
