package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"

	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/otelcol"

	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

const (
	// reloadFailed starts the error with which the Collector ends when a reloaded configuration does not load or start.
	reloadFailed = "failed to setup configuration components"
	fallbackNote = "The last reload failed, so the agent runs with the configuration that it had before. The log has the cause."
)

// runWithFallback runs the Collector, and runs it again with its previous configuration whenever a reload fails.
func runWithFallback(settings otelcol.CollectorSettings) error {
	// While the Collector is starting it does not catch SIGHUP, which would end the process.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)

	var history configHistory
	defer status.Register(history.describe)()
	settings = history.record(settings)
	for {
		stopped := watchForStop()
		err := run(settings)
		if stopped() || err == nil || !strings.HasPrefix(err.Error(), reloadFailed) {
			return err
		}
		fmt.Fprintln(os.Stderr, "The reload failed. Going on with the previous configuration.")
		history.replayNext = true
	}
}

// watchForStop notes a request to stop that comes after a SIGHUP, since the Collector drops it if the reload fails.
// The function that it returns ends the watch, and reports whether one came.
func watchForStop() (stopped func() bool) {
	hangup, cancel := signal.NotifyContext(context.Background(), syscall.SIGHUP)
	stops, listening := make(chan os.Signal, 1), make(chan struct{})
	go func() {
		defer close(listening)
		<-hangup.Done()
		signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	}()
	return func() bool {
		cancel()
		<-listening
		signal.Stop(stops)
		return len(stops) > 0
	}
}

// configHistory keeps what the providers returned, by URI, for the last two loads of the configuration.
type configHistory struct {
	previous, current map[string]*confmap.Retrieved
	// replayNext has the next load use previous, and replaying is set until the load after that.
	replayNext bool
	replaying  atomic.Bool
}

// record returns settings whose providers go through the history.
func (h *configHistory) record(settings otelcol.CollectorSettings) otelcol.CollectorSettings {
	factories := settings.Factories
	// The Collector asks for its factories at the start of each load.
	settings.Factories = func() (otelcol.Factories, error) {
		h.beginLoad()
		return factories()
	}
	resolver := &settings.ConfigProviderSettings.ResolverSettings
	var recorded []confmap.ProviderFactory
	for _, factory := range resolver.ProviderFactories {
		recorded = append(recorded, confmap.NewProviderFactory(func(s confmap.ProviderSettings) confmap.Provider {
			return recordedProvider{factory.Create(s), h}
		}))
	}
	resolver.ProviderFactories = recorded
	return settings
}

func (h *configHistory) beginLoad() {
	h.replaying.Store(h.replayNext)
	if h.replayNext {
		h.current, h.replayNext = h.previous, false
		return
	}
	// Only a running Collector reloads, so the current configuration is one that started.
	h.previous, h.current = h.current, map[string]*confmap.Retrieved{}
}

func (h *configHistory) describe(report *status.Report) {
	if h.replaying.Load() {
		report.Notes = append(report.Notes, fallbackNote)
	}
}

// recordedProvider retrieves each URI once in a load. The distribution's providers watch nothing, so what they return can be used again.
type recordedProvider struct {
	confmap.Provider
	history *configHistory
}

func (p recordedProvider) Retrieve(ctx context.Context, uri string, watcher confmap.WatcherFunc) (*confmap.Retrieved, error) {
	if retrieved := p.history.current[uri]; retrieved != nil {
		return retrieved, nil
	}
	retrieved, err := p.Provider.Retrieve(ctx, uri, watcher)
	if err == nil && p.history.current != nil {
		p.history.current[uri] = retrieved
	}
	return retrieved, err
}
