// Package builtinprovider serves configurations that are compiled into the
// Collector, as in --config builtin:local.
package builtinprovider

import (
	"context"
	_ "embed"
	"fmt"

	"go.opentelemetry.io/collector/confmap"
)

const scheme = "builtin"

//go:embed local.yaml
var local []byte

type provider struct{}

// NewFactory returns the factory of the builtin provider.
func NewFactory() confmap.ProviderFactory {
	return confmap.NewProviderFactory(func(confmap.ProviderSettings) confmap.Provider { return provider{} })
}

func (provider) Retrieve(_ context.Context, uri string, _ confmap.WatcherFunc) (*confmap.Retrieved, error) {
	if uri != scheme+":local" {
		return nil, fmt.Errorf("%q is not a built-in configuration: the only one is builtin:local", uri)
	}
	return confmap.NewRetrievedFromYAML(local)
}

func (provider) Scheme() string { return scheme }

func (provider) Shutdown(context.Context) error { return nil }
