package mesosreceiver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
	"github.com/otelcol-perf/otelcol-perf/receiver/mesosreceiver/internal/metadatatest"
)

const rss = "container.memory.rss"

func command(id string) mesostest.Task {
	return mesostest.Task{Framework: "marathon", ID: id, Name: "name-" + id, Statistics: `"mem_rss_bytes":1024`}
}

func running(t *testing.T, tasks ...mesostest.Task) *mesostest.Server {
	agent := mesostest.NewServer(t)
	agent.Run(tasks...)
	return agent
}

// collector is the receiver, polling faster than can be configured.
type collector struct {
	extensions map[component.ID]component.Component

	t         *testing.T
	telemetry *componenttest.Telemetry
	logs      *observer.ObservedLogs
	refuse    atomic.Bool

	mu  sync.Mutex
	out testbed.Points
}

func (c *collector) GetExtensions() map[component.ID]component.Component { return c.extensions }

func start(t *testing.T, format string, args ...any) *collector {
	return new(collector).start(t, format, args...)
}

// start also checks, at the end, that no secret has reached the log or a point.
func (c *collector) start(t *testing.T, format string, args ...any) *collector {
	config := createDefaultConfig()
	require.NoError(t, testbed.LoadConfig(fmt.Sprintf(format, args...), config))
	c.t, c.telemetry = t, componenttest.NewTelemetry()
	settings := metadatatest.NewSettings(c.telemetry)
	core, logs := observer.New(zap.DebugLevel)
	settings.Logger, c.logs = zap.New(core), logs
	next, err := consumer.NewMetrics(c.consume)
	require.NoError(t, err)
	r, err := NewFactory().CreateMetrics(t.Context(), settings, config, next)
	require.NoError(t, err)
	r.(*mesosReceiver).interval = 20 * time.Millisecond
	require.NoError(t, r.Start(t.Context(), c))
	t.Cleanup(func() {
		up, _ := c.telemetry.GetMetric("otelcol_mesos_up")
		require.NoError(t, r.Shutdown(context.Background()))
		assert.NotContains(t, fmt.Sprint(c.out, c.logged(zap.DebugLevel), up), mesostest.Secret)
	})
	return c
}

func (c *collector) consume(_ context.Context, md pmetric.Metrics) error {
	if c.refuse.Load() {
		return errors.New("full")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = append(c.out, testbed.FromMetrics(md)...)
	return nil
}

func (c *collector) points() testbed.Points {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.out)
}

// await returns a series' latest point, once that meets a condition.
func (c *collector) await(condition func(testbed.Point) bool, name string, values ...string) (p testbed.Point) {
	c.t.Helper()
	testbed.WaitFor(c.t, fmt.Sprint(name, values), func() bool {
		p = c.points().Named(name, values...).Last()
		return p.Name != "" && condition(p)
	})
	return p
}

func live(p testbed.Point) bool  { return !p.Ended }
func ended(p testbed.Point) bool { return p.Ended }

func is(value float64) func(testbed.Point) bool {
	return func(p testbed.Point) bool { return !p.Ended && p.Value == value }
}

// polls waits until an executor has been reported n more times.
func (c *collector) polls(n int, executor string) {
	c.t.Helper()
	count := func() int { return len(c.points().Named(rss, executor).Where(live)) }
	want := count() + n
	testbed.WaitFor(c.t, "polls of "+executor, func() bool { return count() >= want })
}

func (c *collector) logged(from zapcore.Level) (lines []string) {
	for _, entry := range c.logs.All() {
		if entry.Level >= from {
			lines = append(lines, fmt.Sprint(entry.Message, " ", entry.ContextMap()))
		}
	}
	return lines
}

func (c *collector) warnings() []string { return c.logged(zap.WarnLevel) }

// metric sums the receiver's own series that have an attribute, or gives -1 if there are none.
func (c *collector) metric(name, key, value string) int64 {
	m, _ := c.telemetry.GetMetric("otelcol_" + name)
	counter, _ := m.Data.(metricdata.Sum[int64])
	gauge, _ := m.Data.(metricdata.Gauge[int64])
	sum := int64(-1)
	for _, point := range slices.Concat(counter.DataPoints, gauge.DataPoints) {
		if got, _ := point.Attributes.Value(attribute.Key(key)); got.AsString() == value {
			sum = max(sum, 0) + point.Value
		}
	}
	return sum
}

func (c *collector) awaitFailures(n int64) {
	c.t.Helper()
	testbed.WaitFor(c.t, "failures", func() bool { return c.metric("mesos_requests", "outcome", "failed") >= n })
}
