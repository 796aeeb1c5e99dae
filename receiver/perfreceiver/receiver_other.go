//go:build !linux || !(amd64 || arm64)

package perfreceiver

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/receiver"

	"github.com/otelcol-perf/otelcol-perf/internal/machine"
)

type unsupported struct{ component.ShutdownFunc }

func newReceiver(*Config, receiver.Settings, xconsumer.Profiles) (component.Component, error) {
	return unsupported{}, nil
}

func (unsupported) Start(context.Context, component.Host) error { return machine.Check("/").Err() }
