package status

import (
	"context"
	"fmt"
	"net/http"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/confmap"
	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/web"
)

// Config gives the page a server of its own, for a Collector that has no viewer.
type Config struct {
	// Server is off without an endpoint.
	Server confighttp.ServerConfig `mapstructure:",squash"`
	// AllowUnauthenticated serves anyone, also beyond loopback.
	AllowUnauthenticated bool `mapstructure:"allow_unauthenticated"`

	_ struct{}
}

// DefaultConfig has no endpoint.
func DefaultConfig() Config { return Config{Server: confighttp.NewDefaultServerConfig()} }

func (c *Config) listener() web.Listener {
	return web.Listener{Server: c.Server, AllowUnauthenticated: c.AllowUnauthenticated}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Validate checks the endpoint.
func (c *Config) Validate() error { return c.listener().Validate() }

// Serve returns nil if there is no endpoint.
func (c *Config) Serve(ctx context.Context, host component.Host, settings component.TelemetrySettings) (*web.Server, error) {
	mux := http.NewServeMux()
	Handle(mux, false)
	web.HandleTheme(mux)
	mux.Handle("GET /{$}", http.RedirectHandler("status", http.StatusFound))
	server, err := c.listener().Serve(ctx, host, settings, mux)
	if err != nil {
		return nil, fmt.Errorf("status: %w", err)
	} else if server != nil {
		settings.Logger.Info("Serving the status page", zap.Stringer("address", server.Address))
	}
	return server, nil
}
