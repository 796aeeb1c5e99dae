package perfreceiver

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
)

const (
	defaultDebuginfodMiB = 1024
	maxDebuginfodMiB     = 1 << 20
)

// DebuginfodConfig says where debug files that the node lacks are fetched from, and kept.
type DebuginfodConfig struct {
	// Servers are URLs, asked in order.
	Servers []string `mapstructure:"servers"`
	// Directory keeps the files. It is required if there are servers.
	Directory string `mapstructure:"directory"`
	// MaxSizeMiB limits the directory. One file may take half.
	MaxSizeMiB int `mapstructure:"max_size_mib"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *DebuginfodConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

func (c *DebuginfodConfig) check() error {
	errs := []error{configkeys.CheckDirectory("debuginfod::directory", c.Directory)}
	for i, server := range c.Servers {
		// The text is not repeated, since it may hold a password.
		if strings.Contains(server, " ") {
			errs = append(errs, fmt.Errorf("debuginfod::servers[%d]: has a space in it: give each URL as an item of the list", i))
		} else if u, err := url.Parse(server); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery+u.Fragment != "" {
			errs = append(errs, fmt.Errorf("debuginfod::servers[%d]: not an http or https URL without a query, such as https://debuginfod.example.com", i))
		}
	}
	if len(c.Servers) > 0 && c.Directory == "" {
		errs = append(errs, errors.New("debuginfod::directory: say where to keep the files, such as /var/cache/otelcol-perf/debuginfod"))
	}
	if c.MaxSizeMiB < 1 || c.MaxSizeMiB > maxDebuginfodMiB {
		errs = append(errs, fmt.Errorf("debuginfod::max_size_mib: %d is not from 1 to %d", c.MaxSizeMiB, maxDebuginfodMiB))
	}
	return errors.Join(errs...)
}
