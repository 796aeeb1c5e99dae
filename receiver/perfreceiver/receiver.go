//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/receiver"
	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/debuginfod"
	"github.com/otelcol-perf/otelcol-perf/internal/filecache"
	"github.com/otelcol-perf/otelcol-perf/internal/machine"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/report"
	"github.com/otelcol-perf/otelcol-perf/internal/sampler"
	"github.com/otelcol-perf/otelcol-perf/internal/symbolize"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
	"github.com/otelcol-perf/otelcol-perf/receiver/perfreceiver/internal/metadata"
)

const (
	// rescanEvery finds idle new targets and renamed v1 cgroups, which the kernel does not report.
	rescanEvery = time.Minute
	// exportTimeout bounds the delivery of one interval. Sampling goes on meanwhile.
	exportTimeout = 30 * time.Second
	// shutdownGrace is how long the last interval's delivery may take.
	shutdownGrace = 5 * time.Second
)

type perfReceiver struct {
	config    *Config
	settings  receiver.Settings
	next      xconsumer.Profiles
	telemetry *telemetry

	host      component.Host
	discovery *target.Discovery
	pool      *sampler.Pool
	reporter  report.Reporter
	downloads *debuginfod.Client
	plan      budget.Plan
	// trouble is the sampling error last reported as the component's status.
	trouble string

	stop, abort context.CancelFunc
	done        chan struct{}
}

func newReceiver(config *Config, settings receiver.Settings, next xconsumer.Profiles) (component.Component, error) {
	t, err := newTelemetry(settings)
	if err != nil {
		return nil, err
	}
	return &perfReceiver{config: config, settings: settings, next: next, telemetry: t}, nil
}

func (r *perfReceiver) Start(_ context.Context, host component.Host) error {
	filter, filterErr := r.config.filter()
	event, samplerErr := r.config.sampler()
	m := machine.Inspect(r.config.RootPath)
	if err := errors.Join(filterErr, samplerErr, m.Findings.Err()); err != nil {
		return err
	}
	for _, finding := range append(m.Findings, machine.StackCopying()) {
		if finding.Cost != "" {
			r.settings.Logger.Warn(finding.String())
		}
	}

	cpus, err := perf.OnlineCPUs(r.config.RootPath)
	if err != nil {
		return err
	}
	if r.plan, err = budget.Divide(r.config.MemoryBudgetMiB, len(cpus), event.Frequency); err != nil {
		return err
	}

	r.host = host
	r.discovery = target.NewDiscovery(m.Mounts, filter, machine.Host(r.config.RootPath, r.config.Attributes), r.plan.Cgroups)
	r.reporter = report.Reporter{
		Symbolizer: symbolize.New(m.Proc, filecache.Within(r.plan.Symbols)), Sampler: event, KernelIDs: m.KernelIDs,
		Scope: metadata.ScopeName, Version: r.settings.BuildInfo.Version,
	}
	r.reporter.Symbolizer.ProgramSizes = bpf.LoadedCode
	if err := r.startDownloads(); err != nil {
		return err
	}
	// Read now, while the BPF programs that it lists are still those that were loaded before us.
	_, _ = r.reporter.Symbolizer.Kernel(nil) // a failure is among the findings
	pool, err := sampler.Start(sampler.Options{Root: r.config.RootPath, Proc: m.Proc, Sampler: event, Discovery: r.discovery, Memory: r.plan})
	if err != nil {
		return fmt.Errorf("cannot profile this machine: %w", err)
	}
	r.pool = pool
	r.settings.Logger.Info("Profiling", zap.Int("targets", r.sync()), zap.String("cgroups", string(m.Mounts.Mode)),
		zap.Int("frequency", event.Frequency), zap.Duration("first_profile_in", r.config.CollectionInterval))

	running, stop := context.WithCancel(context.Background())
	exporting, abort := context.WithCancel(context.Background())
	r.stop, r.abort, r.done = stop, abort, make(chan struct{})
	go r.run(running, exporting)
	return nil
}

func (r *perfReceiver) run(running, exporting context.Context) {
	defer close(r.done)
	defer r.pool.Close()
	ticker := time.NewTicker(r.config.CollectionInterval)
	defer ticker.Stop()
	rescan := time.NewTicker(rescanEvery)
	defer rescan.Stop()
	for {
		select {
		case <-rescan.C:
			if err := r.discovery.Scan(); err != nil {
				r.settings.Logger.Warn("Idle targets may be missing", zap.Error(err))
			}
			r.sync()
			continue
		case <-ticker.C:
		case <-r.pool.Filling():
		case <-running.Done():
			r.pool.Stop()
			if err := r.collect(exporting); err != nil {
				r.settings.Logger.Warn("The last interval was not sampled in full", zap.Error(err))
			}
			return
		}
		r.reportHealth(r.collect(exporting))
	}
}

// Shutdown delivers the last interval.
func (r *perfReceiver) Shutdown(ctx context.Context) error {
	defer r.telemetry.shutdown()
	defer r.downloads.Close()
	if r.done == nil {
		return nil
	}
	r.stop()
	defer r.abort()
	// The second wait is for the consumer to notice the abort.
	for range 2 {
		select {
		case <-r.done:
			return nil
		case <-ctx.Done():
		case <-time.After(shutdownGrace):
		}
		r.abort()
	}
	return errors.Join(errors.New("the last profiles are still being exported"), ctx.Err())
}

// collect delivers one interval, and returns what kept sampling from being whole.
func (r *perfReceiver) collect(ctx context.Context) error {
	interval := r.pool.Collect()
	defer r.pool.Release(interval)
	targets := r.sync()

	var deadline time.Time
	var result delivery
	result.files = r.reporter.Report(interval.Table, interval.Start, interval.End, func(message report.Message) {
		if deadline.IsZero() { // naming, which has limits of its own, is over
			deadline = time.Now().Add(exportTimeout)
		}
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		err := r.telemetry.observeExport(ctx, message.Profiles, r.next.ConsumeProfiles)
		for _, part := range message.Parts {
			result.add(part.Samples, err)
			r.pool.Reported(part.Target, interval.End, err == nil, errors.Join(err, part.Err))
		}
	})
	r.telemetry.record(interval, result, targets, map[string]int{
		"kernel": r.plan.Kernel, "symbols": r.reporter.Symbolizer.Trim(), "unwind_rules": interval.RuleBytes,
		"processes": interval.ProcessBytes, "cgroups": r.discovery.Bytes(),
	})
	return interval.Err
}

func (r *perfReceiver) sync() int {
	targets := r.discovery.Targets()
	r.pool.Sync(targets)
	return len(targets)
}

// reportHealth speaks only of changes, since health_check times a recovery from the latest report.
func (r *perfReceiver) reportHealth(err error) {
	switch {
	case err != nil && err.Error() != r.trouble:
		r.trouble = err.Error()
		r.settings.Logger.Error("Sampling is failing, and is tried again every interval", zap.Error(err))
		componentstatus.ReportStatus(r.host, componentstatus.NewRecoverableErrorEvent(err))
	case err == nil && r.trouble != "":
		r.trouble = ""
		r.settings.Logger.Info("Sampling has recovered")
		componentstatus.ReportStatus(r.host, componentstatus.NewEvent(componentstatus.StatusOK))
	}
}
