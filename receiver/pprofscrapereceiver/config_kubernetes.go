package pprofscrapereceiver

import (
	"fmt"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/podconfig"
)

// annotatable are the profiles that a pod can ask for.
var annotatable = []string{"cpu", "heap", "goroutine", "block", "mutex"}

// KubernetesConfig finds targets among this node's pods, by their annotations.
type KubernetesConfig struct {
	// Enabled turns it on.
	Enabled bool `mapstructure:"enabled"`
	// Profiles lists those that pods may ask for.
	Profiles []string `mapstructure:"profiles"`
	// HostNetwork also scrapes pods on the node's own network, whose annotations can then point at any of the node's ports.
	HostNetwork bool `mapstructure:"host_network"`
	// Attributes are added to every pod's, and win over them.
	Attributes map[string]string `mapstructure:"attributes"`
	// Pods has the node's name, the chosen labels and annotations, and how to reach the API.
	Pods podconfig.Config `mapstructure:",squash"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *KubernetesConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

func (c *KubernetesConfig) check() error {
	for i, name := range c.Profiles {
		if !slices.Contains(annotatable, name) {
			return fmt.Errorf("kubernetes::profiles[%d]: %q is not one of %s", i, name, strings.Join(annotatable, ", "))
		}
	}
	if err := c.Pods.Check(); err != nil {
		return fmt.Errorf("kubernetes::%w", err)
	}
	return nil
}
