package pprofscrapereceiver

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"

	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
	"github.com/otelcol-perf/otelcol-perf/receiver/pprofscrapereceiver/internal/metadata"
)

// NewFactory returns the factory of the pprof_scrape receiver.
func NewFactory() receiver.Factory {
	return xreceiver.NewFactory(metadata.Type, createDefaultConfig, xreceiver.WithProfiles(createProfiles, metadata.ProfilesStability))
}

func createDefaultConfig() component.Config {
	return &Config{
		CollectionInterval: 15 * time.Second,
		Timeout:            10 * time.Second,
		MaxSizeMiB:         16,
		Profiles:           []ProfileConfig{{Name: "cpu"}, {Name: "heap"}, {Name: "goroutine"}},
		Kubernetes:         KubernetesConfig{Profiles: slices.Clone(annotatable)},
		Status:             status.DefaultConfig(),
	}
}

func createProfiles(_ context.Context, settings receiver.Settings, config component.Config, next xconsumer.Profiles) (xreceiver.Profiles, error) {
	telemetry, err := newTelemetry(settings)
	if err != nil {
		return nil, err
	}
	return &scrapeReceiver{config: config.(*Config), settings: settings, telemetry: telemetry, next: next}, nil
}
