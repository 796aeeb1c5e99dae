package cumulativemergeprocessor

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/processor/xprocessor"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/processor/cumulativemergeprocessor/internal/metadata"
)

// NewFactory returns the factory of the cumulative_merge processor.
func NewFactory() processor.Factory {
	return xprocessor.NewFactory(metadata.Type, createDefaultConfig, xprocessor.WithProfiles(createProfiles, metadata.ProfilesStability))
}

func createDefaultConfig() component.Config {
	config := &Config{InitialValue: "drop", MaxStaleness: 3 * time.Hour, MemoryBudgetMiB: 64}
	for _, t := range otlpprofile.GoCumulativeTypes() {
		config.Rules = append(config.Rules, RuleConfig{Type: t.Type, Unit: t.Unit})
	}
	return config
}

func createProfiles(_ context.Context, settings processor.Settings, config component.Config, next xconsumer.Profiles) (xprocessor.Profiles, error) {
	return newProcessor(config.(*Config), settings, next)
}
