package parcaexporter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestARootPathThatCannotWorkIsNamed(t *testing.T) {
	root, config := t.TempDir(), NewFactory().CreateDefaultConfig().(*Config)
	load := func(path string) error {
		return testbed.LoadConfig(`{endpoint: "unix://`+root+`/parca", debuginfo: {upload: true, root_path: "`+path+`"}}`, config)
	}
	require.ErrorContains(t, load("host"), `debuginfo::root_path: must be a path from the root, such as / or /host; got "host"`)

	for path, want := range map[string][]string{" / ": nil, root: {"stat " + root + "/proc: no such file or directory"}} { //nolint:gocritic // the spaces are what is tested
		require.NoError(t, load(path))
		core, logs := observer.New(zap.WarnLevel)
		b := &backend{config: config, settings: componenttest.NewNopTelemetrySettings()}
		b.settings.Logger = zap.New(core)
		require.NoError(t, b.Start(t.Context(), componenttest.NewNopHost()))
		require.NoError(t, b.Shutdown(t.Context()))
		var got []string
		for _, entry := range logs.All() {
			got = append(got, entry.ContextMap()["error"].(string))
		}
		assert.Equal(t, want, got)
	}
}
