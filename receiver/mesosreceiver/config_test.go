package mesosreceiver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestDefaultsSurviveLoading(t *testing.T) {
	config := createDefaultConfig().(*Config)
	require.NoError(t, testbed.LoadConfig(`agents: [" http://a:5051/ "]`, config))
	agents, _, err := config.servers()
	require.NoError(t, err)
	assert.Equal(t, "http://a:5051", agents[0].URL.String())
	assert.Equal(t, []time.Duration{15 * time.Second, 10 * time.Second}, []time.Duration{config.CollectionInterval, config.Client.Timeout})
	assert.True(t, config.Client.Keepalive.HasValue())
}

func TestAWrongKeyIsNamed(t *testing.T) {
	for yaml, want := range map[string]string{
		"{}": "agents, master: give exactly one",
		`{agents: ["http://a"], master: "http://b"}`: "agents, master: give exactly one",
		"slaves: []":                                           `unknown key "slaves": the keys are collection_interval, agents, master,`,
		"collection_interval: 15":                              "collection_interval: 15ns is not from 1s to 1h",
		"timeout: 1m":                                          "timeout: 1m0s is not from 10ms to 10s",
		"concurrency: 0":                                       "concurrency: 0 is not from 1 to 1024",
		`endpoint: "http://a"`:                                 "endpoint: not used here",
		`agents: ["a:5051"]`:                                   "agents[0]: not an http or https URL",
		`agents: ["http://a?"]`:                                "agents[0]: not an http or https URL",
		`agents: ["http://a", "http://me:sesame@a/"]`:          "agents[1]: the same as agents[0]",
		`master: "zk://me:sesame@a:2181/mesos"`:                "master: not an http or https URL",
		`master: "http://me:sesame@a:99999"`:                   "master: not an http or https URL",
		`{master: "http://a", trusted_hosts: ["10.1.*"]}`:      `trusted_hosts[0]: "10.1.*" is not a host`,
		`{master: "http://a", trusted_hosts: ["10.0.0.0/80"]}`: `trusted_hosts[0]: "10.0.0.0/80" is not a host`,
		`{agents: ["http://a"], trusted_hosts: [a]}`:           "trusted_hosts: only for master",
	} {
		err := testbed.LoadConfig(yaml, createDefaultConfig())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "sesame")
	}
}
