package pprofexporter

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func loadConfig(yaml string) (*Config, error) {
	config := createDefaultConfig().(*Config)
	return config, testbed.LoadConfig(yaml, config)
}

func TestEveryKeyIsOptional(t *testing.T) {
	config, err := loadConfig("{}")
	require.NoError(t, err)
	assert.Equal(t, "./profiles", config.Directory)
	assert.Empty(t, config.Server.NetAddr.Endpoint)
}

func TestEveryKeyIsRead(t *testing.T) {
	config, err := loadConfig(`{directory: " /data", endpoint: "[::1]:4319", read_timeout: 3s,
		retention: {max_age: 2h, max_size_mib: 10}, query: {timeout: 5s, memory_limit_mib: 32}}`)
	require.NoError(t, err)
	want := createDefaultConfig().(*Config)
	want.Directory, want.Server.NetAddr.Endpoint, want.Server.ReadTimeout = "/data", "[::1]:4319", 3*time.Second
	want.Retention = RetentionConfig{MaxAge: 2 * time.Hour, MaxSizeMiB: 10}
	want.Query = QueryConfig{Timeout: 5 * time.Second, MemoryLimitMiB: 32}
	assert.Equal(t, want, config)
}

func TestMaxAgeTakesDays(t *testing.T) {
	for text, hours := range map[string]time.Duration{"7d": 168, "1d12h": 36} {
		config, err := loadConfig("retention: {max_age: " + text + "}")
		require.NoError(t, err)
		assert.Equal(t, RetentionConfig{MaxAge: hours * time.Hour, MaxSizeMiB: 2048}, config.Retention)
	}
}

func TestAWrongConfigurationNamesTheKey(t *testing.T) {
	for yaml, want := range map[string]string{
		`directory: ""`:                       "directory: must be a path",
		`directory: ~/x`:                      `directory: the ~ in "~/x" is not expanded`,
		`folder: x`:                           `unknown key "folder": the keys are directory, retention, query, `,
		`retention: {age: 1h}`:                `unknown key "age": the keys are max_age, max_size_mib`,
		`endpoints: x`:                        ", endpoint, ",
		`query: {limit: 1}`:                   `unknown key "limit": the keys are timeout, memory_limit_mib`,
		`query: {timeout: long}`:              "timeout: must be a duration in d, h, m or s, such as 30s",
		`retention: {max_age: 99999d999999h}`: "max_age: must be a duration",
		`tls: {cert: x}`:                      "invalid keys: cert",
		`endpoint: localhost`:                 "endpoint: must be host:port",
		`endpoint: "localhost:99999"`:         "endpoint: must be host:port",
		`endpoint: "http://localhost:80"`:     "endpoint: must be host:port",
		`retention: {max_age: 0s}`:            "retention::max_age: must be 1m or more",
		`retention: {max_age: 1w}`:            `max_age: must be a duration in d, h, m or s, such as 7d or 36h; got "1w"`,
		`retention: {max_size_mib: -1}`:       "retention::max_size_mib: must be from 1 to",
		`query: {timeout: 30}`:                "query::timeout: must be 1s or more",
		`query: {timeout: 10m}`:               "write_timeout: must be longer than query::timeout",
		`query: {memory_limit_mib: 1}`:        "query::memory_limit_mib: must be from 16 to",
	} {
		_, err := loadConfig(yaml)
		assert.ErrorContains(t, err, want, yaml)
	}
}
