// Package podconfig is the settings that the receivers share for watching a node's pods.
package podconfig

import (
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/kubernetes"
)

const maxKeys = 32

// Config says which pods are watched, and what is kept of them.
type Config struct {
	// NodeName is this node's. By default it is the variable K8S_NODE_NAME.
	NodeName string `mapstructure:"node_name"`
	// Labels lists the keys of those that become attributes, as k8s.pod.label.KEY.
	Labels []string `mapstructure:"labels"`
	// Annotations is the same, as k8s.pod.annotation.KEY.
	Annotations []string `mapstructure:"annotations"`
	// Endpoint is the API server's URL. By default it is that of the cluster that the agent is in, with its service account.
	Endpoint string `mapstructure:"endpoint"`
	// TokenFile holds a bearer token, and is read for each request.
	TokenFile string `mapstructure:"token_file"`
	// CAFile holds the server's certificate authority.
	CAFile string `mapstructure:"ca_file"`
}

// Check gives an error that starts with the wrong key.
func (c *Config) Check() error {
	// It holds the whole manifest, with the containers' commands and environments.
	const manifest = "kubectl.kubernetes.io/last-applied-configuration"
	switch {
	case len(c.Labels)+len(c.Annotations) > maxKeys:
		return fmt.Errorf("labels: with the annotations, at most %d keys can be listed", maxKeys)
	case slices.Contains(c.Annotations, manifest):
		return errors.New("annotations: " + manifest + " can hold secrets, and is never exported")
	case c.Endpoint != "":
		return CheckEndpoint(c.Endpoint)
	}
	return nil
}

// CheckEndpoint does not repeat the text, since it may hold a password.
func CheckEndpoint(endpoint string) error {
	if u, err := url.Parse(endpoint); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.RawQuery+u.Fragment != "" {
		return errors.New("endpoint: not a URL that starts with http:// or https:// and has no query")
	}
	return nil
}

// Options are the watcher's.
func (c *Config) Options() kubernetes.Options {
	return kubernetes.Options{Node: c.NodeName, Endpoint: c.Endpoint, TokenFile: c.TokenFile, CAFile: c.CAFile, Labels: c.Labels, Annotations: c.Annotations}
}
