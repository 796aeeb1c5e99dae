package mesosreceiver

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/receiver"

	"github.com/otelcol-perf/otelcol-perf/internal/machine"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/series"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
	"github.com/otelcol-perf/otelcol-perf/receiver/mesosreceiver/internal/metadata"
)

const exportTimeout = 30 * time.Second

type mesosReceiver struct {
	config    *Config
	interval  time.Duration
	settings  receiver.Settings
	telemetry *telemetry
	next      consumer.Metrics

	fleet *fleet
	stop  context.CancelFunc
}

func (r *mesosReceiver) Start(ctx context.Context, host component.Host) error {
	agents, master, err := r.config.servers()
	if err != nil {
		return err
	}
	clients, err := newClients(ctx, r.config, master, host, r.settings.TelemetrySettings)
	if err != nil {
		return err
	}
	ctx, r.stop = context.WithCancel(context.Background())
	r.fleet = &fleet{
		interval: r.interval, local: machine.Host("/", nil), clients: clients, lanes: newLanes(r.config.Concurrency), telemetry: r.telemetry,
		writer: series.Writer{Scope: metadata.ScopeName, Version: r.settings.BuildInfo.Version, Send: func(md pmetric.Metrics) { r.export(ctx, md) }},
		agents: map[string]*agent{},
	}
	if master == nil {
		r.fleet.sync(ctx, mesos.Roster{Agents: agents})
	} else {
		r.fleet.running.Go(func() { r.fleet.follow(ctx, &mesos.Master{URL: master, Connect: clients.connect}) })
	}
	return r.telemetry.watch(r.fleet)
}

func (r *mesosReceiver) export(ctx context.Context, md pmetric.Metrics) {
	points := md.DataPointCount()
	bounded, cancel := context.WithTimeout(r.telemetry.exports.StartMetricsOp(ctx), exportTimeout)
	defer cancel()
	err := r.next.ConsumeMetrics(bounded, md)
	r.telemetry.exports.EndMetricsOp(bounded, "mesos", points, err)
	if ctx.Err() == nil {
		r.telemetry.exported(err)
	}
}

// Shutdown ends no series, since the tasks go on.
func (r *mesosReceiver) Shutdown(context.Context) error {
	r.telemetry.metrics.Shutdown()
	if r.fleet != nil {
		r.stop()
		r.fleet.running.Wait()
		r.fleet.clients.close()
	}
	return nil
}
