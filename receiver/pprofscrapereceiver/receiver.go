package pprofscrapereceiver

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/receiver"

	"github.com/otelcol-perf/otelcol-perf/internal/machine"
	"github.com/otelcol-perf/otelcol-perf/internal/scrape"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/web"
)

// shutdownTimeout is how long profiles that have arrived may still take to export.
const shutdownTimeout = 5 * time.Second

type scrapeReceiver struct {
	config    *Config
	settings  receiver.Settings
	telemetry *telemetry
	next      xconsumer.Profiles
	pool      *scrape.Pool

	page          *web.Server
	hideStatus    func()
	stopDiscovery context.CancelFunc
	discovering   sync.WaitGroup
}

func (r *scrapeReceiver) Start(ctx context.Context, host component.Host) error {
	targets, err := r.config.targets(machine.Host("/", nil))
	if err != nil {
		return err
	}
	// With these, confighttp would add histograms for every target.
	quiet := r.settings.TelemetrySettings
	quiet.MeterProvider, quiet.TracerProvider = nil, nil
	for i := range targets {
		if targets[i].Client, err = r.config.Targets[i].Client.ToClient(ctx, host.GetExtensions(), quiet); err != nil {
			return fmt.Errorf("targets[%d]: %w", i, err)
		}
	}
	if len(targets) == 0 && !r.config.Kubernetes.Enabled {
		r.settings.Logger.Warn("There are no targets, so nothing will be scraped")
	}
	r.pool = scrape.NewPool(scrape.Options{
		Interval: r.config.CollectionInterval, MaxBytes: r.config.MaxSizeMiB << 20,
		UserAgent: r.settings.BuildInfo.Command + "/" + r.settings.BuildInfo.Version,
		Deliver:   r.deliver, Report: r.telemetry.report,
	})
	r.pool.Sync(targets)
	if r.config.Kubernetes.Enabled {
		d := &discovery{config: r.config, logger: r.settings.Logger, pool: r.pool, static: targets}
		watching, stop := context.WithCancel(context.Background())
		r.stopDiscovery = stop
		r.discovering.Go(func() { d.run(watching) })
	}
	r.hideStatus = status.Register(r.describe)
	if r.page, err = r.config.Status.Serve(ctx, host, r.settings.TelemetrySettings); err != nil {
		return err
	}
	return r.telemetry.watch(r.pool)
}

func (r *scrapeReceiver) deliver(ctx context.Context, pd pprofile.Profiles) error {
	samples := pd.SampleCount()
	ctx = r.telemetry.exports.StartProfilesOp(ctx)
	err := r.next.ConsumeProfiles(ctx, pd)
	r.telemetry.exports.EndProfilesOp(ctx, "pprof", samples, err)
	return err
}

func (r *scrapeReceiver) Shutdown(ctx context.Context) error {
	if r.stopDiscovery != nil {
		r.stopDiscovery()
		r.discovering.Wait()
	}
	if r.pool != nil {
		r.hideStatus()
		ctx, cancel := context.WithTimeout(ctx, shutdownTimeout)
		defer cancel()
		r.pool.Stop(ctx)
	}
	r.telemetry.metrics.Shutdown()
	return r.page.Close()
}
