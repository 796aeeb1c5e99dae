package mesosreceiver

import (
	"context"
	"net/url"
	"slices"
	"sync/atomic"

	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/receiver/mesosreceiver/internal/metadata"
)

// telemetry is the receiver's account of its polls, in metrics and in the log.
type telemetry struct {
	metrics  *metadata.TelemetryBuilder
	exports  *receiverhelper.ObsReport
	logger   *zap.Logger
	receiver attribute.KeyValue
	refused  atomic.Bool
}

func newTelemetry(settings receiver.Settings) (t *telemetry, err error) {
	t = &telemetry{logger: settings.Logger, receiver: attribute.String("receiver", settings.ID.String())}
	if t.metrics, err = metadata.NewTelemetryBuilder(settings.TelemetrySettings); err != nil {
		return nil, err
	}
	t.exports, err = receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{ReceiverID: settings.ID, Transport: "http", ReceiverCreateSettings: settings})
	return t, err
}

func (t *telemetry) watch(f *fleet) error {
	return t.metrics.RegisterMesosUpCallback(func(_ context.Context, o metric.Int64Observer) error {
		for agent, isUp := range f.health() {
			var up int64
			if isUp {
				up = 1
			}
			o.Observe(up, metric.WithAttributes(t.receiver, attribute.String("agent", agent)))
		}
		return nil
	})
}

func (t *telemetry) drop(reason string, n int) {
	if n > 0 {
		t.metrics.MesosDropped.Add(context.Background(), int64(n), metric.WithAttributes(t.receiver, attribute.String("reason", reason)))
	}
}

// exported warns once for a run of refusals. exports counts their points.
func (t *telemetry) exported(err error) {
	if was := t.refused.Swap(err != nil); err != nil && !was {
		t.logger.Warn("The pipeline refused metrics", zap.Error(err))
	}
}

// requests accounts for one kind of request to one server.
type requests struct {
	attempts
	telemetry    *telemetry
	server, kind string
	// faults and excess are what the last reply was warned about.
	faults []string
	excess bool
}

func (t *telemetry) requestsTo(u *url.URL, kind string) *requests {
	return &requests{telemetry: t, server: u.Scheme + "://" + addressOf(u), kind: kind}
}

// report warns when a request begins to fail, and of each fault when it first shows, so that neither fills the log.
func (r *requests) report(ctx context.Context, err error, faults mesos.Faults) {
	if ctx.Err() != nil {
		return
	}
	t, outcome := r.telemetry, "ok"
	where := []zap.Field{zap.String("server", r.server), zap.String("request", r.kind), zap.Error(err)}
	if err != nil {
		outcome = "failed"
	}
	switch changed := r.record(err); {
	case changed && err != nil:
		t.logger.Warn("A request failed, and will be retried with backoff", where...)
	case changed:
		t.logger.Info("A request works again", where...)
	case err != nil:
		t.logger.Debug("A request still fails", where...)
	}
	t.metrics.MesosRequests.Add(ctx, 1, metric.WithAttributes(t.receiver, attribute.String("outcome", outcome), attribute.String("request", r.kind)))
	if err != nil {
		return
	}
	var named []string
	for _, fault := range faults.Named {
		if named = append(named, fault.Error()); !slices.Contains(r.faults, fault.Error()) {
			t.logger.Warn("Part of a reply is malformed", append(where, zap.Error(fault))...)
		}
	}
	if faults.Excess > 0 && !r.excess {
		t.logger.Warn("A reply lists too much, and the rest is left out", append(where, zap.Int("limit", mesos.MaxItems))...)
	}
	r.faults, r.excess = named, faults.Excess > 0
	t.drop("malformed", faults.Malformed)
	t.drop("limit", faults.Excess)
}
