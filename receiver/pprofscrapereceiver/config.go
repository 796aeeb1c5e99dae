package pprofscrapereceiver

import (
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

const (
	minTimeout = 10 * time.Millisecond
	maxSizeMiB = 128
)

// Config configures the pprof_scrape receiver.
type Config struct {
	// CollectionInterval is the time between scrapes, and the length of a CPU profile.
	CollectionInterval time.Duration `mapstructure:"collection_interval"`
	// Timeout bounds one scrape, beyond the time that the target is asked to profile for.
	Timeout time.Duration `mapstructure:"timeout"`
	// MaxSizeMiB limits one profile, both as it is sent and once it is inflated.
	MaxSizeMiB int `mapstructure:"max_size_mib"`
	// Profiles are asked of each target that has no list of its own.
	Profiles []ProfileConfig `mapstructure:"profiles"`
	// Targets are the programs to scrape.
	Targets []TargetConfig `mapstructure:"targets"`
	// Kubernetes finds more of them among this node's pods.
	Kubernetes KubernetesConfig `mapstructure:"kubernetes"`
	// Status serves the status page, which the pprof exporter's viewer also does.
	Status status.Config `mapstructure:"status"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *Config) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Validate names each wrong key, with what is allowed.
func (c *Config) Validate() error {
	var errs []error
	if c.CollectionInterval < time.Second || c.CollectionInterval > time.Hour {
		errs = append(errs, fmt.Errorf("collection_interval: %v is not from 1s to 1h (give a unit, as in 15s)", c.CollectionInterval))
	}
	if c.MaxSizeMiB < 1 || c.MaxSizeMiB > maxSizeMiB {
		errs = append(errs, fmt.Errorf("max_size_mib: %d is not from 1 to %d", c.MaxSizeMiB, maxSizeMiB))
	}
	_, err := c.targets(target.Host{})
	return errors.Join(append(errs, checkTimeout(c.Timeout), c.Kubernetes.check(), err)...)
}

func checkTimeout(timeout time.Duration) error {
	if timeout < minTimeout || timeout > time.Hour {
		return fmt.Errorf("timeout: %v is not from %v to 1h (give a unit, as in 10s)", timeout, minTimeout)
	}
	return nil
}
