package parcaexporter

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path"
	"strings"
	"time"

	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite"
	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
)

// Config configures the parca exporter.
type Config struct {
	Write  remotewrite.Config      `mapstructure:",squash"`
	Client configgrpc.ClientConfig `mapstructure:",squash"`
	// Timeout bounds one request with profiles.
	Timeout   time.Duration   `mapstructure:"timeout"`
	Debuginfo DebuginfoConfig `mapstructure:"debuginfo"`

	_ struct{} // Keeps literals keyed, so that fields can be added.
}

// DebuginfoConfig configures the upload of profiled files.
type DebuginfoConfig struct {
	// Upload sends each profiled file that has symbols, whole.
	Upload bool `mapstructure:"upload"`
	// RootPath is where the host's /proc is mounted, as for the perf receiver.
	RootPath string `mapstructure:"root_path"`
	// MaxFileSizeMiB is the size past which a file is not sent.
	MaxFileSizeMiB int64 `mapstructure:"max_file_size_mib"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error {
	err := configkeys.Unmarshal(conf, c)
	if err == nil && c.Client.Endpoint != "" {
		// configgrpc validates the endpoint too: it refuses a trailing slash, and would log a password.
		c.Client, err = c.client()
	}
	return err
}

// Unmarshal implements confmap.Unmarshaler.
func (c *DebuginfoConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Validate names every key whose value is wrong.
func (c *Config) Validate() error {
	_, err := c.client()
	errs := []error{err, c.Write.Check()}
	if c.Timeout < 0 {
		errs = append(errs, fmt.Errorf("timeout: must not be negative; got %v", c.Timeout))
	}
	if root := c.Debuginfo.RootPath; !path.IsAbs(root) {
		errs = append(errs, fmt.Errorf("debuginfo::root_path: must be a path from the root, such as / or /host; got %q", root))
	}
	if size := c.Debuginfo.MaxFileSizeMiB; size < 1 || size > 1<<20 {
		errs = append(errs, fmt.Errorf("debuginfo::max_file_size_mib: must be from 1 to %d; got %d", 1<<20, size))
	}
	return errors.Join(errs...)
}

// client returns the client's settings, with the endpoint as gRPC wants it.
func (c *Config) client() (configgrpc.ClientConfig, error) {
	const example = "http://parca:7070"
	client := c.Client
	if strings.HasPrefix(client.Endpoint, "dns://") || strings.HasPrefix(client.Endpoint, "unix://") {
		return client, nil
	}
	u, err := remotewrite.ParseEndpoint(client.Endpoint, &client.TLS, example)
	switch {
	case err != nil:
		return client, err
	case u.Path != "":
		return client, fmt.Errorf("endpoint: gRPC takes no path, so it must be like %s; got the path %q", example, u.Path)
	case u.User != nil:
		return client, errors.New("endpoint: gRPC takes no user or password here: use auth or headers")
	}
	client.TLS.Insecure = u.Scheme == "http"
	if client.TLS.Insecure && (client.TLS.CAFile != "" || client.TLS.CAPem != "") {
		return client, errors.New("endpoint: is without TLS, but tls names a CA: begin it with https://, or remove the CA")
	}
	client.Endpoint = u.Scheme + "://" + net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	return client, nil
}
