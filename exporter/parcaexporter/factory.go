package parcaexporter

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/xexporter"

	"github.com/otelcol-perf/otelcol-perf/exporter/parcaexporter/internal/metadata"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite"
)

// NewFactory returns the factory of the parca exporter.
func NewFactory() exporter.Factory {
	return xexporter.NewFactory(metadata.Type, createDefaultConfig,
		xexporter.WithProfiles(createProfiles, metadata.ProfilesStability))
}

func createDefaultConfig() component.Config {
	// Parca takes 64 MB, but spells out every frame of a request in memory, and a proxy may stop at gRPC's 4 MiB.
	limits := remotewrite.Limits{Labels: 64, Samples: 16000, SizeKiB: 1024}
	const consumers = 4
	return &Config{
		Write:     remotewrite.NewConfig(limits, consumers),
		Client:    configgrpc.NewDefaultClientConfig(),
		Timeout:   30 * time.Second,
		Debuginfo: DebuginfoConfig{RootPath: "/", MaxFileSizeMiB: 512},
	}
}

func createProfiles(ctx context.Context, set exporter.Settings, cfg component.Config) (xexporter.Profiles, error) {
	config := cfg.(*Config)
	telemetry, err := metadata.NewTelemetryBuilder(set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	return remotewrite.New(ctx, set, remotewrite.Options{
		Backend:        &backend{config: config, settings: set.TelemetrySettings, telemetry: telemetry},
		Config:         &config.Write,
		Timeout:        config.Timeout,
		OwnLabels:      1,
		Atomic:         true,
		DroppedSamples: telemetry.ExporterParcaDroppedSamples,
		DroppedLabels:  telemetry.ExporterParcaDroppedLabels,
		SentBytes:      telemetry.ExporterParcaSentSize,
	})
}
