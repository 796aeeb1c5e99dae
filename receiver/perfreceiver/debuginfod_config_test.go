package perfreceiver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDebuginfodConfiguration(t *testing.T) {
	config, err := load("debuginfod: {servers: ['https://symbols.example/debug/ '], directory: ' cache'}")
	require.NoError(t, err)
	assert.Equal(t, DebuginfodConfig{Servers: []string{"https://symbols.example/debug/"}, Directory: "cache", MaxSizeMiB: 1024}, config.Debuginfod)

	for yaml, want := range map[string]string{
		"{urls: []}":                            `unknown key "urls": the keys are servers, directory, max_size_mib`,
		"{servers: [symbols.example]}":          "debuginfod::servers[0]: not an http or https URL",
		"{servers: ['http://a', 'http://b?c']}": "debuginfod::servers[1]: not an http or https URL without a query",
		"{servers: ['http://a']}":               "debuginfod::directory: say where",
		"{servers: ['http://a/ http://b/']}":    "debuginfod::servers[0]: has a space in it",
		"{directory: ~/x}":                      `debuginfod::directory: the ~ in "~/x" is not expanded`,
		"{max_size_mib: 0}":                     "debuginfod::max_size_mib: 0 is not from 1 to 1048576",
	} {
		_, err := load("debuginfod: " + yaml)
		assert.ErrorContains(t, err, want, yaml)
	}
}
