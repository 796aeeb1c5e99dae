package pprofscrapereceiver

import (
	"context"

	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/scrape"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
	"github.com/otelcol-perf/otelcol-perf/receiver/pprofscrapereceiver/internal/metadata"
)

// telemetry is the receiver's account of its scrapes, in metrics and in the log.
type telemetry struct {
	metrics  *metadata.TelemetryBuilder
	exports  *receiverhelper.ObsReport
	logger   *zap.Logger
	faults   *status.Faults
	receiver attribute.KeyValue
}

func newTelemetry(settings receiver.Settings) (t *telemetry, err error) {
	t = &telemetry{logger: settings.Logger, receiver: attribute.String("receiver", settings.ID.String())}
	t.faults = status.NewFaults(settings.ID.String(), settings.Logger)
	if t.metrics, err = metadata.NewTelemetryBuilder(settings.TelemetrySettings); err != nil {
		return nil, err
	}
	t.exports, err = receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{ReceiverID: settings.ID, Transport: "http", ReceiverCreateSettings: settings})
	return t, err
}

func (t *telemetry) watch(pool *scrape.Pool) error {
	return t.metrics.RegisterPprofScrapeUpCallback(func(_ context.Context, o metric.Int64Observer) error {
		for _, s := range pool.Status() {
			if len(s.Results) == 0 {
				continue
			}
			var up int64
			if s.Up() {
				up = 1
			}
			o.Observe(up, metric.WithAttributes(t.receiver,
				attribute.String("service", s.Target.Attributes[target.ServiceName]), attribute.String("target", shown(s.Target))))
		}
		return nil
	})
}

// shown leaves out a user name too, which is often a token.
func shown(t *scrape.Target) string {
	endpoint := *t.Endpoint
	endpoint.User = nil
	return endpoint.String()
}

// report warns when a scrape begins to fail or fails in a new way, so that a target that is down does not fill the log.
func (t *telemetry) report(of *scrape.Target, result, previous scrape.Result) {
	t.metrics.PprofScrapeScrapes.Add(context.Background(), 1, metric.WithAttributes(t.receiver,
		attribute.String("outcome", string(result.Outcome)), attribute.String("profile", result.Profile)))
	for _, c := range result.Corrections {
		t.metrics.PprofScrapeCorrections.Add(context.Background(), int64(c.Count), metric.WithAttributes(t.receiver, attribute.String("reason", string(c.Reason))))
		t.faults.Add(of.Attributes, string(c.Reason), "In its "+result.Profile+" profile, "+c.Detail+".")
	}
	level, message := zap.WarnLevel, "Scrape failed"
	switch {
	case result.Err == nil && previous.Err == nil:
		return
	case result.Err == nil:
		level, message = zap.InfoLevel, "Scrape works again"
	case result.Outcome == previous.Outcome:
		level = zap.DebugLevel
	}
	t.logger.Log(level, message, zap.String("target", shown(of)), zap.String("profile", result.Profile), zap.Error(result.Err))
}
