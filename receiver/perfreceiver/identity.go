//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/docker"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/kubernetes"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/mesos"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/nomad"
)

// namesAtShutdown leaves most of shutdownGrace for the export.
const namesAtShutdown = time.Second

func (r *perfReceiver) startIdentity(proc string) error {
	sources, err := r.sources(proc)
	if err != nil {
		return err
	}
	r.names = naming.NewDirectory(naming.Options{
		Sources: sources, Processes: r.discovery.ProcessesOf,
		Down: func(source string, err error) {
			if err == nil {
				r.settings.Logger.Info("Names are available again", zap.String("source", source))
			} else {
				r.settings.Logger.Warn("Names are not available. Workloads keep those they have, and new ones are known by their ids", zap.String("source", source), zap.Error(err))
			}
		},
		Warn: func(source string, err error) {
			r.settings.Logger.Warn("A workload's description has a fault", zap.String("source", source), zap.Error(err))
		},
	})
	r.discovery.Namer = r.names
	return nil
}

func (r *perfReceiver) sources(proc string) (map[string]naming.Source, error) {
	config, sources := &r.config.Identity, map[string]naming.Source{}
	if config.Kubernetes.Enabled {
		sources["kubernetes"] = kubernetes.New(config.Kubernetes.Pods.Options())
	}
	if sockets, source := config.Docker.Sockets, docker.New; config.Docker.Enabled {
		if len(sockets) == 0 {
			sockets = []string{filepath.Join(r.config.RootPath, "run/docker.sock"), filepath.Join(r.config.RootPath, "run/podman/podman.sock")}
			source = docker.Optional
		}
		for _, socket := range sockets {
			sources[socket] = source(socket)
		}
	}
	if config.Nomad.Enabled {
		client, err := r.apiClient("nomad", config.Nomad.Client)
		if err != nil {
			return nil, err
		}
		if token := cmp.Or(string(config.Nomad.Token), os.Getenv("NOMAD_TOKEN")); token != "" {
			client.Authorize = func(header http.Header) error { header.Set("X-Nomad-Token", token); return nil }
		}
		sources["nomad"], sources["nomad environment"] = nomad.New(client), nomad.FromEnvironment(proc)
	}
	if config.Mesos.Enabled {
		client, err := r.apiClient("mesos", config.Mesos.Client)
		if err != nil {
			return nil, err
		}
		sources["mesos"] = mesos.New(client)
	}
	return sources, nil
}

func (r *perfReceiver) apiClient(source string, config confighttp.ClientConfig) (*apiclient.Client, error) {
	quiet := r.settings.TelemetrySettings
	quiet.MeterProvider, quiet.TracerProvider = nil, nil
	// Requests are few, and an idle connection would outlive the receiver.
	config.Keepalive = configoptional.None[confighttp.KeepaliveClientConfig]()
	client, err := config.ToClient(context.Background(), r.hosts[0].GetExtensions(), quiet)
	if err != nil {
		return nil, fmt.Errorf("identity::%s: %w", source, err)
	}
	client.CheckRedirect = apiclient.NoRedirects
	return &apiclient.Client{HTTP: client, Endpoint: config.Endpoint}, nil
}

// awaitNames waits less once the receiver has been told to stop.
func (r *perfReceiver) awaitNames(running context.Context) {
	if r.names.Await(running); running.Err() != nil {
		ctx, cancel := context.WithTimeout(context.Background(), namesAtShutdown)
		defer cancel()
		r.names.Await(ctx)
	}
}
