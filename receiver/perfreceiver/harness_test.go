//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"context"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/receiver/perfreceiver/internal/metadatatest"
)

// agent is a running receiver that profiles one test's cgroups.
type agent struct {
	*perfReceiver
	t       *testing.T
	metrics *componenttest.Telemetry
	logs    *observer.ObservedLogs
	started time.Time

	mu      sync.Mutex
	samples testbed.Samples
	export  func(context.Context) error
}

func startAgent(t *testing.T, top *testbed.Cgroup, changes ...func(*Config)) *agent {
	t.Helper()
	config := createDefaultConfig().(*Config)
	config.CollectionInterval = time.Second
	config.Cgroups.Include = []string{top.Path + "/**"}
	// A high rate keeps the sampling error well inside the tolerances. An emulated CPU cannot sustain it.
	config.Samplers[0].Frequency = 997
	if testbed.InGuest() {
		config.Samplers[0].Frequency = 251
	}
	for _, change := range changes {
		change(config)
	}
	require.NoError(t, config.Validate())

	a := &agent{t: t, metrics: componenttest.NewTelemetry(), started: time.Now()}
	settings := metadatatest.NewSettings(a.metrics)
	core, logs := observer.New(zap.DebugLevel)
	settings.Logger, a.logs = zap.New(core), logs
	next, err := xconsumer.NewProfiles(a.consume)
	require.NoError(t, err)
	r, err := createProfiles(t.Context(), settings, config, next)
	require.NoError(t, err)
	a.perfReceiver = r.(*perfReceiver)
	require.NoError(t, a.Start(t.Context(), componenttest.NewNopHost()))
	t.Cleanup(func() {
		a.finish()
		assert.Equal(t, a.count("samples_taken"), a.count("samples_delivered")+a.count("samples_lost"), "every sample is accounted for")
		assert.NoError(t, a.metrics.Shutdown(context.Background()))
		if t.Failed() {
			for _, entry := range logs.All() {
				t.Log(entry.Message, entry.ContextMap())
			}
		}
	})
	return a
}

// consume holds every message of every test to the same rules.
func (a *agent) consume(ctx context.Context, profiles pprofile.Profiles) error {
	assert.NoError(a.t, otlpprofile.Validate(profiles))
	for _, resource := range profiles.ResourceProfiles().All() {
		profile := resource.ScopeProfiles().At(0).Profiles().At(0)
		start := profile.Time().AsTime()
		assert.WithinRange(a.t, start, a.started, time.Now())
		assert.WithinRange(a.t, start.Add(time.Duration(profile.DurationNano())), start, time.Now())
	}
	a.mu.Lock()
	export := a.export
	a.mu.Unlock()
	if export != nil {
		if err := export(ctx); err != nil {
			return err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.samples = append(a.samples, testbed.FromOTLP(profiles)...)
	return nil
}

func (a *agent) setExport(export func(context.Context) error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.export = export
}

func (a *agent) delivered() testbed.Samples {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.samples
}

// finish shuts the receiver down, and returns all that it delivered.
func (a *agent) finish() testbed.Samples {
	a.t.Helper()
	require.NoError(a.t, a.Shutdown(context.Background()))
	return a.delivered()
}

// count sums one of the receiver's metrics, over all its series or those with an attribute's value.
func (a *agent) count(name string, value ...string) (total int64) {
	m, err := a.metrics.GetMetric("otelcol_perf_" + name)
	if err != nil {
		return 0
	}
	var points []metricdata.DataPoint[int64]
	switch data := m.Data.(type) {
	case metricdata.Sum[int64]:
		points = data.DataPoints
	case metricdata.Gauge[int64]:
		points = data.DataPoints
	}
	for _, point := range points {
		has := func(a attribute.KeyValue) bool { return a.Value.AsString() == value[0] }
		if len(value) == 0 || slices.ContainsFunc(point.Attributes.ToSlice(), has) {
			total += point.Value
		}
	}
	return total
}

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(entries)
}

// leastShare is lower in a guest. On an emulated CPU, starting and reading the clock can be a quarter of a workload.
func leastShare(share float64) float64 {
	if testbed.InGuest() {
		return share - 0.15
	}
	return share
}

func assertMostlyIn(t *testing.T, samples testbed.Samples, function string) {
	t.Helper()
	if !assert.Greater(t, samples.Share(function), leastShare(0.8), "share of %v in %s", samples.CPU(), function) {
		leaves := map[string]time.Duration{}
		for _, s := range samples {
			leaves[s.Functions[0]] += s.CPU
		}
		t.Log(leaves)
	}
}
