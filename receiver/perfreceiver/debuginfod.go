//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"context"
	"fmt"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/debuginfod"
)

// startDownloads lets the symbolizer use the debuginfod servers, if there are any.
func (r *perfReceiver) startDownloads() (err error) {
	c := r.config.Debuginfod
	if len(c.Servers) == 0 {
		return nil
	}
	r.downloads, err = debuginfod.Start(debuginfod.Options{
		Servers: c.Servers, Directory: c.Directory, MaxBytes: int64(c.MaxSizeMiB) << 20, Done: r.telemetry.recordDownload,
	})
	if err != nil {
		return fmt.Errorf("debuginfod::directory: %w", err)
	}
	r.reporter.Symbolizer.Downloads = r.downloads
	return nil
}

func (t *telemetry) recordDownload(buildID string, outcome debuginfod.Outcome, err error) {
	t.metrics.PerfDebuginfodDownloads.Add(context.Background(), 1, metric.WithAttributes(t.receiver, attribute.String("outcome", string(outcome))))
	level := zap.WarnLevel
	if outcome == debuginfod.Fetched || outcome == debuginfod.NotFound || outcome == debuginfod.QueueFull {
		level = zap.DebugLevel
	}
	t.logger.Log(level, "Asked debuginfod for a file", zap.String("build_id", buildID), zap.String("outcome", string(outcome)), zap.Error(err))
}
