package backends

import (
	"context"
	"crypto/tls"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/exporter/xexporter"
	"go.opentelemetry.io/collector/extension"
	"go.opentelemetry.io/collector/extension/extensiontest"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcol-perf/otelcol-perf/exporter/parcaexporter"
	"github.com/otelcol-perf/otelcol-perf/exporter/pyroscopeexporter"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var start = time.Unix(1_800_000_000, 0)

// Settings that tests share.
const (
	noQueue    = "sending_queue: {enabled: false}, retry_on_failure: {enabled: false}"
	quickRetry = "retry_on_failure: {initial_interval: 1ms, max_interval: 10ms}"
)

type backend struct {
	name    string
	factory exporter.Factory
	serve   func(testing.TB, string, *tls.Config) *fakebackend.Server
}

var (
	pyroscope = backend{"pyroscope", pyroscopeexporter.NewFactory(), fakebackend.Pyroscope}
	parca     = backend{"parca", parcaexporter.NewFactory(), fakebackend.Parca}
)

func eachBackend(t *testing.T, test func(*testing.T, backend, *fakebackend.Server)) {
	for _, b := range []backend{pyroscope, parca} {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			test(t, b, b.serve(t, "", nil))
		})
	}
}

type host map[component.ID]component.Component

func (h host) GetExtensions() map[component.ID]component.Component { return h }

func withExtension(t *testing.T, factory extension.Factory, settings string) host {
	config := factory.CreateDefaultConfig()
	require.NoError(t, testbed.LoadConfig(settings, config))
	e, err := factory.Create(t.Context(), extensiontest.NewNopSettings(factory.Type()), config)
	require.NoError(t, err)
	require.NoError(t, e.Start(t.Context(), host{}))
	t.Cleanup(func() { require.NoError(t, e.Shutdown(context.Background())) })
	return host{component.NewID(factory.Type()): e}
}

type running struct {
	t         testing.TB
	exporter  xexporter.Profiles
	telemetry *componenttest.Telemetry
	logs      *observer.ObservedLogs
	stop      func()
}

func (b backend) start(t testing.TB, endpoint, settings string, extensions host) *running {
	config := b.factory.CreateDefaultConfig()
	require.NoError(t, testbed.LoadConfig(fmt.Sprintf("{endpoint: %q, %s}", endpoint, settings), config))
	core, logs := observer.New(zap.InfoLevel)
	r := &running{t: t, telemetry: componenttest.NewTelemetry(), logs: logs}
	set := exportertest.NewNopSettings(b.factory.Type())
	set.ID, set.TelemetrySettings = component.NewID(b.factory.Type()), r.telemetry.NewTelemetrySettings()
	set.Logger = zap.New(core)
	var err error
	r.exporter, err = b.factory.(xexporter.Factory).CreateProfiles(t.Context(), set, config)
	require.NoError(t, err)
	require.NoError(t, r.exporter.Start(t.Context(), extensions))
	r.stop = sync.OnceFunc(func() { require.NoError(t, r.exporter.Shutdown(context.Background())) })
	t.Cleanup(r.stop)
	return r
}

func (r *running) offer(pd pprofile.Profiles) error {
	pd.MarkReadOnly()
	return r.exporter.ConsumeProfiles(r.t.Context(), pd)
}

func (r *running) send(pd pprofile.Profiles) { require.NoError(r.t, r.offer(pd)) }

// count returns a counter, or only its points that have the given value in any attribute.
func (r *running) count(name string, value ...string) (total int64) {
	m, err := r.telemetry.GetMetric("otelcol_exporter_" + name)
	if err != nil {
		return 0
	}
	for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
		if len(value) == 0 || strings.Contains(point.Attributes.Encoded(attribute.DefaultEncoder()), "="+value[0]) {
			total += point.Value
		}
	}
	return total
}
