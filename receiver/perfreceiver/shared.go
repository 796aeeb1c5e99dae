package perfreceiver

import (
	"context"
	"errors"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/receiver"

	"github.com/otelcol-perf/otelcol-perf/internal/viewer/web"
)

// pipelines is where a receiver's data goes. A consumer is nil if no pipeline of its kind has the receiver.
type pipelines struct {
	profiles xconsumer.Profiles
	metrics  consumer.Metrics
	// hosts has one for each kind, to report the receiver's status to.
	hosts []component.Host
}

// shared is one receiver behind the components that the Collector makes for each kind of pipeline.
type shared struct {
	config   *Config
	settings receiver.Settings
	pipelines
	kinds    int
	receiver *perfReceiver
	page     *web.Server
}

// unstarted has the receivers that another kind of pipeline can still join. The Collector gives each kind the same Config.
var unstarted = struct {
	sync.Mutex
	byConfig map[*Config]*shared
}{byConfig: map[*Config]*shared{}}

func share(config *Config, settings receiver.Settings, join func(*pipelines)) *shared {
	unstarted.Lock()
	defer unstarted.Unlock()
	s := unstarted.byConfig[config]
	if s == nil {
		s = &shared{config: config, settings: settings}
		unstarted.byConfig[config] = s
	}
	s.kinds++
	join(&s.pipelines)
	return s
}

func (s *shared) close() {
	unstarted.Lock()
	defer unstarted.Unlock()
	if unstarted.byConfig[s.config] == s {
		delete(unstarted.byConfig, s.config)
	}
}

// Start waits for the last kind of pipeline, since only then are all the consumers running.
func (s *shared) Start(ctx context.Context, host component.Host) (err error) {
	s.close()
	if s.hosts = append(s.hosts, host); len(s.hosts) < s.kinds {
		return nil
	}
	if s.page, err = s.config.Status.Serve(ctx, host, s.settings.TelemetrySettings); err == nil {
		s.receiver, err = startReceiver(s.config, s.settings, s.pipelines)
	}
	return err
}

// Shutdown stops the receiver at the first call, while all the consumers still run.
func (s *shared) Shutdown(ctx context.Context) error {
	s.close()
	err := s.page.Close()
	if s.page = nil; s.receiver == nil {
		return err
	}
	return errors.Join(err, s.receiver.shutdown(ctx))
}
