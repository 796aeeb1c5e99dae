package pprofexporter

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/exporterhelper/xexporterhelper"
	"go.opentelemetry.io/collector/exporter/xexporter"

	"github.com/otelcol-perf/otelcol-perf/exporter/pprofexporter/internal/metadata"
)

// NewFactory returns the factory of the pprof exporter.
func NewFactory() exporter.Factory {
	return xexporter.NewFactory(metadata.Type, createDefaultConfig,
		xexporter.WithProfiles(createProfiles, metadata.ProfilesStability))
}

func createDefaultConfig() component.Config {
	server := confighttp.NewDefaultServerConfig()
	server.WriteTimeout = 2 * time.Minute
	return &Config{
		Server:    server,
		Directory: "./profiles",
		Retention: RetentionConfig{MaxAge: 7 * 24 * time.Hour, MaxSizeMiB: 2048},
		// go tool pprof waits 65 s for an answer.
		Query: QueryConfig{Timeout: time.Minute, MemoryLimitMiB: 256},
	}
}

func createProfiles(ctx context.Context, set exporter.Settings, cfg component.Config) (xexporter.Profiles, error) {
	e, err := newExporter(set.ID, cfg.(*Config), set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	// There is no queue: success must mean "on disk", and an invalid message
	// must fail while its sender is still there to be told.
	return xexporterhelper.NewProfiles(ctx, set, cfg, e.export,
		exporterhelper.WithStart(e.start),
		exporterhelper.WithShutdown(e.shutdown),
		exporterhelper.WithCapabilities(consumer.Capabilities{MutatesData: false}),
		exporterhelper.WithTimeout(exporterhelper.TimeoutConfig{}))
}
