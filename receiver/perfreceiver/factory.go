package perfreceiver

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/xreceiver"

	"github.com/otelcol-perf/otelcol-perf/receiver/perfreceiver/internal/metadata"
)

// NewFactory returns the factory of the perf receiver.
func NewFactory() receiver.Factory {
	return xreceiver.NewFactory(metadata.Type, createDefaultConfig, xreceiver.WithProfiles(createProfiles, metadata.ProfilesStability))
}

func createDefaultConfig() component.Config {
	return &Config{
		CollectionInterval: 10 * time.Second,
		MemoryBudgetMiB:    200,
		RootPath:           "/",
		Cgroups:            CgroupsConfig{Include: []string{"/**"}},
		Samplers:           []SamplerConfig{defaultSampler()},
		Debuginfod:         DebuginfodConfig{MaxSizeMiB: defaultDebuginfodMiB},
	}
}

func createProfiles(_ context.Context, settings receiver.Settings, config component.Config, next xconsumer.Profiles) (xreceiver.Profiles, error) {
	return newReceiver(config.(*Config), settings, next)
}
