// Package builtinprovider serves configurations that are compiled into the
// Collector, as in --config builtin:local.
package builtinprovider

import (
	"context"
	_ "embed"
	"fmt"
	"os"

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
	retrieved, err := confmap.NewRetrievedFromYAML(local)
	if err != nil {
		return nil, err
	}
	conf, err := retrieved.AsConf()
	if err == nil {
		err = addScraping(conf, os.Getenv(targetsVariable))
	}
	if err != nil {
		return nil, err
	}
	return confmap.NewRetrieved(conf.ToStringMap())
}

func (provider) Scheme() string { return scheme }

func (provider) Shutdown(context.Context) error { return nil }
