package cumulativemergeprocessor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/xprocessor"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/otelcol-perf/otelcol-perf/internal/delta"
	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
	"github.com/otelcol-perf/otelcol-perf/processor/cumulativemergeprocessor/internal/metadata"
)

// mergeProcessor does not use processorhelper, which hides the next consumer's error.
type mergeProcessor struct {
	config  *Config
	merger  *delta.Merger
	next    xconsumer.Profiles
	metrics *metadata.TelemetryBuilder
	id      attribute.KeyValue
	logger  *zap.Logger
	faults  *status.Faults

	warnOfMemory sync.Once
	hideStatus   func()
	stop         context.CancelFunc
	running      sync.WaitGroup
}

func newProcessor(config *Config, settings processor.Settings, next xconsumer.Profiles) (xprocessor.Profiles, error) {
	metrics, err := metadata.NewTelemetryBuilder(settings.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	p := &mergeProcessor{
		config: config, next: next, metrics: metrics, logger: settings.Logger,
		id: attribute.String("processor", settings.ID.String()), stop: func() {}, hideStatus: func() {},
		faults: status.NewFaults(settings.ID.String(), settings.Logger),
	}
	options := config.options()
	options.Observe, options.Crowded = p.count, p.blame
	p.merger = delta.New(options)
	return p, nil
}

func (*mergeProcessor) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: true}
}

func (p *mergeProcessor) Start(context.Context, component.Host) error {
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	p.hideStatus = status.Register(p.faults.Describe)
	p.running.Go(func() {
		for tick := time.Tick(min(p.config.MaxStaleness, time.Minute)); ; p.merger.Expire() {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
		}
	})
	return errors.Join(
		p.metrics.RegisterCumulativeMergeSeriesCallback(func(_ context.Context, o metric.Int64Observer) error {
			series, _ := p.merger.Usage()
			o.Observe(int64(series), metric.WithAttributes(p.id))
			return nil
		}),
		p.metrics.RegisterCumulativeMergeMemoryUsedCallback(func(_ context.Context, o metric.Int64Observer) error {
			_, bytes := p.merger.Usage()
			o.Observe(int64(bytes), metric.WithAttributes(p.id))
			return nil
		}),
	)
}

func (p *mergeProcessor) Shutdown(context.Context) error {
	p.hideStatus()
	p.stop()
	p.running.Wait()
	p.metrics.Shutdown()
	return nil
}

func (p *mergeProcessor) ConsumeProfiles(ctx context.Context, pd pprofile.Profiles) error {
	err := p.merger.Convert(pd, func(out pprofile.Profiles) error { return p.next.ConsumeProfiles(ctx, out) })
	if errors.Is(err, delta.ErrInvalid) {
		p.metrics.CumulativeMergeInvalidMessages.Add(ctx, 1, metric.WithAttributes(p.id))
		// The otlp receiver answers 400 only for this status; merely permanent is 500.
		return consumererror.NewPermanent(grpcstatus.Error(codes.InvalidArgument, err.Error()))
	}
	return err
}

func (p *mergeProcessor) blame(producer otlpprofile.Producer, bytes int) {
	p.faults.Add(producer.Attributes(), "memory", fmt.Sprintf(
		"Its series need %.1f MiB, the largest part of a full memory_budget_mib of %d. Those that do not fit give no deltas.", float64(bytes)/(1<<20), p.config.MemoryBudgetMiB))
}

func (p *mergeProcessor) count(event delta.Event) {
	counter, key := p.metrics.CumulativeMergeProfiles, "outcome"
	switch event.Kind {
	case delta.Reset:
		counter, key = p.metrics.CumulativeMergeResets, "reason"
	case delta.Eviction:
		counter, key = p.metrics.CumulativeMergeEvictions, "reason"
	case delta.Loss:
		counter, key = p.metrics.CumulativeMergeLostDeltas, "reason"
	}
	counter.Add(context.Background(), 1, metric.WithAttributes(p.id, attribute.String(key, event.Reason)))
	if event == delta.EvictedForMemory {
		p.warnOfMemory.Do(func() {
			p.logger.Warn("The memory budget is full. A series that does not fit gives no deltas", zap.Int("memory_budget_mib", p.config.MemoryBudgetMiB))
		})
	}
}
