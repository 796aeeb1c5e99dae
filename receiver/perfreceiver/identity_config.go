package perfreceiver

import (
	"errors"
	"fmt"
	"path"

	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/podconfig"
)

// IdentityConfig says where workloads' names come from. A source is not asked until one of its workloads is found.
type IdentityConfig struct {
	// Kubernetes names pods and their containers.
	Kubernetes KubernetesConfig `mapstructure:"kubernetes"`
	// Docker names the containers of Docker and Podman.
	Docker DockerConfig `mapstructure:"docker"`
	// Nomad names tasks.
	Nomad NomadConfig `mapstructure:"nomad"`
	// Mesos names executors and tasks.
	Mesos MesosConfig `mapstructure:"mesos"`

	_ struct{}
}

// KubernetesConfig configures the watch of this node's pods.
type KubernetesConfig struct {
	// Enabled is true by default.
	Enabled bool `mapstructure:"enabled"`
	// Pods has the node's name, the chosen labels and annotations, and how to reach the API.
	Pods podconfig.Config `mapstructure:",squash"`

	_ struct{}
}

// DockerConfig lists container engines.
type DockerConfig struct {
	// Enabled is true by default.
	Enabled bool `mapstructure:"enabled"`
	// Sockets are the engines'. By default they are Docker's and Podman's usual ones, below root_path.
	Sockets []string `mapstructure:"sockets"`

	_ struct{}
}

// NomadConfig says how to reach this node's Nomad agent.
type NomadConfig struct {
	// Enabled is true by default.
	Enabled bool `mapstructure:"enabled"`
	// Token is an ACL token. By default it is the variable NOMAD_TOKEN.
	Token configopaque.String `mapstructure:"token"`
	// Client has the endpoint and TLS.
	Client confighttp.ClientConfig `mapstructure:",squash"`

	_ struct{}
}

// MesosConfig says how to reach this node's Mesos agent.
type MesosConfig struct {
	// Enabled is true by default.
	Enabled bool `mapstructure:"enabled"`
	// Client has the endpoint, TLS and auth.
	Client confighttp.ClientConfig `mapstructure:",squash"`

	_ struct{}
}

// Unmarshal implements confmap.Unmarshaler.
func (c *IdentityConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Unmarshal implements confmap.Unmarshaler.
func (c *KubernetesConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Unmarshal implements confmap.Unmarshaler.
func (c *DockerConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Unmarshal implements confmap.Unmarshaler.
func (c *NomadConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

// Unmarshal implements confmap.Unmarshaler.
func (c *MesosConfig) Unmarshal(conf *confmap.Conf) error { return configkeys.Unmarshal(conf, c) }

func defaultIdentity() IdentityConfig {
	client := func(endpoint string) confighttp.ClientConfig {
		c := confighttp.NewDefaultClientConfig()
		c.Endpoint = endpoint
		return c
	}
	return IdentityConfig{
		Kubernetes: KubernetesConfig{Enabled: true},
		Docker:     DockerConfig{Enabled: true},
		Nomad:      NomadConfig{Enabled: true, Client: client("http://localhost:4646")},
		Mesos:      MesosConfig{Enabled: true, Client: client("http://localhost:5051")},
	}
}

func (c *IdentityConfig) check() error {
	var errs []error
	add := func(source string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("identity::%s::%w", source, err))
		}
	}
	add("kubernetes", c.Kubernetes.Pods.Check())
	add("nomad", podconfig.CheckEndpoint(c.Nomad.Client.Endpoint))
	add("mesos", podconfig.CheckEndpoint(c.Mesos.Client.Endpoint))
	for i, socket := range c.Docker.Sockets {
		if !path.IsAbs(socket) {
			add("docker", fmt.Errorf("sockets[%d]: %q is not an absolute path, such as /run/docker.sock", i, socket))
		}
	}
	return errors.Join(errs...)
}
