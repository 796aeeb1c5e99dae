package builtinprovider

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

func resolve(t *testing.T, targets string) (*confmap.Conf, error) {
	t.Setenv(targetsVariable, targets)
	resolver, err := confmap.NewResolver(confmap.ResolverSettings{URIs: []string{"builtin:local"}, ProviderFactories: []confmap.ProviderFactory{NewFactory()}})
	require.NoError(t, err)
	return resolver.Resolve(t.Context())
}

func TestTargetsComeFromTheEnvironment(t *testing.T) {
	conf, err := resolve(t, "api=localhost:6060, https://me:a=$$b@db:1/x\n[::1]:2")
	require.NoError(t, err)
	assert.Equal(t, []any{
		map[string]any{"endpoint": "http://localhost:6060", "attributes": map[string]any{"service.name": "api"}},
		map[string]any{"endpoint": "https://me:a=$$b@db:1/x"},
		map[string]any{"endpoint": "http://[::1]:2"},
	}, conf.Get("receivers::pprof_scrape::targets"))
	assert.Equal(t, []any{"cumulative_merge"}, conf.Get("service::pipelines::profiles/scrape::processors"))
	assert.Equal(t, []any{"perf"}, conf.Get("service::pipelines::profiles::receivers"))
}

func TestWithoutTargetsNothingIsScraped(t *testing.T) {
	conf, err := resolve(t, " , ")
	require.NoError(t, err)
	assert.False(t, conf.IsSet("receivers::pprof_scrape"))
	assert.True(t, conf.IsSet("receivers::perf"))
}

func TestAWrongEntryIsNamed(t *testing.T) {
	for _, entry := range []string{"6060", "api=", "=localhost:1", "api:6060x", "http://"} {
		_, err := resolve(t, "localhost:1,"+entry)
		assert.ErrorContains(t, err, "OTELCOL_PERF_PPROF_TARGETS: entry 2 is not", entry)
	}
}
