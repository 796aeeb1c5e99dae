package perfreceiver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func load(yaml string) (*Config, error) {
	config := createDefaultConfig().(*Config)
	return config, testbed.LoadConfig(yaml, config)
}

func TestEveryKeyIsOptional(t *testing.T) {
	for _, yaml := range []string{"{}", "cgroups:", "samplers: [{}]", "samplers: [{event: cpu-clock}]"} {
		config, err := load(yaml)
		require.NoError(t, err, yaml)
		assert.Equal(t, &Config{
			CollectionInterval: 10 * time.Second, MemoryBudgetMiB: 200, RootPath: "/", Cgroups: CgroupsConfig{Include: []string{"/**"}},
			Samplers: []SamplerConfig{{Event: "cpu-clock", Frequency: 19}},

			Debuginfod: DebuginfodConfig{MaxSizeMiB: 1024},
		}, config, yaml)
	}
}

func TestAFullConfiguration(t *testing.T) {
	config, err := load(`
collection_interval: 1s
root_path: /host/
cgroups: {include: [/a/**, /b/], exclude: [/a/x]}
samplers: [{event: CPU_Clock, frequency: 99}]
attributes: {deployment.environment.name: prod, service.version: "1.10"}`)
	require.NoError(t, err)
	assert.Equal(t, CgroupsConfig{Include: []string{"/a/**", "/b/"}, Exclude: []string{"/a/x"}}, config.Cgroups)
	assert.Equal(t, map[string]string{"deployment.environment.name": "prod", "service.version": "1.10"}, config.Attributes)
	sampler, err := config.sampler()
	require.NoError(t, err)
	assert.Equal(t, perf.Sampler{Event: perf.CPUClock, Frequency: 99}, sampler)
}

func TestAWrongConfigurationNamesTheKeyAndWhatIsAllowed(t *testing.T) {
	for yaml, want := range map[string]string{
		"interval: 1s":                                  `unknown key "interval": the keys are collection_interval, root_path, cgroups, samplers, attributes`,
		"cgroups: {includes: [/a]}":                     `unknown key "includes": the keys are include, exclude`,
		"samplers: [{hz: 9}]":                           `unknown key "hz": the keys are event, frequency`,
		"collection_interval: 999ms":                    "collection_interval: 999ms is not from 1s to 1h",
		"collection_interval: 10":                       "give a unit",
		"memory_budget_mib: 8":                          "memory_budget_mib: 8 is not from 32 to 16384",
		"root_path: host":                               `root_path: "host" is not an absolute path`,
		"cgroups: {include: []}":                        "cgroups::include: nothing would be profiled",
		"cgroups: {include: [/a, system.slice]}":        `cgroups::include[1]: "system.slice" is not a glob on a cgroup path: start with /`,
		`cgroups: {exclude: ["/{a"]}`:                   `cgroups::exclude[0]: "/{a" is not a glob`,
		"cgroups: {exclude: [/sys/fs/cgroup/a]}":        "names the mount point",
		"samplers: []":                                  "samplers: nothing would be sampled",
		"samplers: [{event: cycle}]":                    `samplers[0]::event: "cycle" is unknown: the events are cpu-clock`,
		"samplers: [{frequency: 0}]":                    "samplers[0]::frequency: 0 is not from 1 to 1000",
		"samplers: [{frequency: -5}]":                   "samplers[0]::frequency: -5 is not from 1 to 1000",
		"samplers: [{frequency: 100000}]":               "samplers[0]::frequency: 100000 is not from 1 to 1000",
		"samplers: [{frequency: 1.5}]":                  "frequency: 1.5 is not a whole number",
		"samplers: [{frequency: 99}, {frequency: 199}]": "samplers[1]: never used",
		`attributes: {service.name: ""}`:                `attributes: "service.name"`,
	} {
		_, err := load(yaml)
		assert.ErrorContains(t, err, want, yaml)
	}
}
