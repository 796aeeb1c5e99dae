package mesosreceiver

import (
	"context"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
	"github.com/otelcol-perf/otelcol-perf/receiver/mesosreceiver/internal/metadata"
)

// NewFactory returns the factory of the mesos receiver.
func NewFactory() receiver.Factory {
	return receiver.NewFactory(metadata.Type, createDefaultConfig, receiver.WithMetrics(createMetrics, metadata.MetricsStability))
}

func createDefaultConfig() component.Config {
	client := confighttp.NewDefaultClientConfig()
	client.Timeout = apiclient.Timeout
	return &Config{CollectionInterval: 15 * time.Second, Concurrency: 16, Client: client}
}

func createMetrics(_ context.Context, settings receiver.Settings, config component.Config, next consumer.Metrics) (receiver.Metrics, error) {
	telemetry, err := newTelemetry(settings)
	if err != nil {
		return nil, err
	}
	c := config.(*Config)
	return &mesosReceiver{config: c, interval: c.CollectionInterval, settings: settings, telemetry: telemetry, next: next}, nil
}
