package pprofscrapereceiver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/scrape"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

func targetsOf(t *testing.T, host, yaml string) []scrape.Target {
	config := createDefaultConfig().(*Config)
	require.NoError(t, testbed.LoadConfig(yaml, config))
	targets, err := config.targets(target.Host{Name: host})
	require.NoError(t, err)
	return targets
}

func TestATargetsOwnSettingsWin(t *testing.T) {
	targets := targetsOf(t, "node", `{profiles: [{name: wall, path: /debug/fgprof, window: true}], targets: [
		{endpoint: "http://localhost:1"},
		{endpoint: "http://localhost:2", timeout: 1m, profiles: [delta_mutex, {name: heap, path: "/h?gc=1"}]}]}`)
	assert.Equal(t, []scrape.Profile{{Name: "wall", Path: "/debug/fgprof", Window: true}}, targets[0].Profiles)
	assert.Equal(t, []scrape.Profile{{Name: "mutex", Path: "/debug/pprof/delta_mutex", Temporality: "delta"}, {Name: "heap", Path: "/h?gc=1"}}, targets[1].Profiles)
	assert.Equal(t, []time.Duration{10 * time.Second, time.Minute}, []time.Duration{targets[0].Timeout, targets[1].Timeout})
}

func TestALocalTargetBelongsToItsNodeAndARemoteOneDoesNot(t *testing.T) {
	const yaml = `targets: [{endpoint: "http://[::1]:6060"}, {endpoint: "https://db.example.com"}]`
	a, b := targetsOf(t, "a", yaml), targetsOf(t, "b", yaml)
	assert.Equal(t, []string{"a", "[::1]:6060"}, []string{a[0].Attributes["host.name"], a[0].Attributes["service.name"]})
	assert.NotEqual(t, a[0].Attributes["service.instance.id"], b[0].Attributes["service.instance.id"])
	assert.Equal(t, "db.example.com", a[1].Attributes["host.name"])
	assert.Equal(t, a[1].Attributes, b[1].Attributes)
}

func TestSpacesAndLetterCaseChangeNothing(t *testing.T) {
	got := targetsOf(t, "node", `targets: [{endpoint: " http://LOCALHOST:1/ ", profiles: [{name: CPU, path: /p, temporality: Delta}, " Heap"]}]`)[0]
	assert.Equal(t, []scrape.Profile{{Name: "cpu", Path: "/p", Window: true, Temporality: "delta"}, {Name: "heap", Path: "/debug/pprof/heap"}}, got.Profiles)
	assert.Equal(t, []string{"node", ""}, []string{got.Attributes["host.name"], got.Endpoint.Path})
}

func TestAWrongKeyIsNamed(t *testing.T) {
	const endpoint = `endpoint: "http://localhost:6060"`
	for yaml, want := range map[string]string{
		"interval: 5s":                                       `unknown key "interval": the keys are collection_interval, timeout,`,
		"collection_interval: 15":                            "collection_interval: 15ns is not from 1s to 1h",
		"timeout: 0s":                                        "timeout: 0s is not from",
		"max_size_mib: 0":                                    "max_size_mib: 0 is not from 1",
		"profiles: []":                                       "profiles: nothing would be scraped",
		"profiles: [memory]":                                 `profiles[0]::name: "memory" is unknown: give one of allocs, block, cpu,`,
		"profiles: [{path: /a}]":                             "profiles[0]::name:",
		"profiles: [heap, delta_heap]":                       "profiles[1]: an earlier entry is also the heap profile",
		"profiles: [allocs, heap]":                           "profiles[1]: an earlier entry is also the heap profile",
		"targets: [{" + endpoint + ", profiles: []}]":        "targets[0]::profiles: nothing would be scraped",
		"profiles: [{name: a, path: //b/c}]":                 "profiles[0]::path: not a path below the endpoint",
		`profiles: [{name: a, path: "/a?seconds=x"}]`:        "profiles[0]::path: seconds is not",
		"profiles: [{name: heap, temporality: total}]":       `profiles[0]::temporality: "total" is not`,
		"targets: [{url: a}]":                                "the keys are attributes, profiles,",
		`targets: [{endpoint: "localhost:6060"}]`:            "targets[0]::endpoint: not an http or https URL",
		`targets: [{endpoint: "http://me:sesame@a:99999"}]`:  "targets[0]::endpoint: not an http or https URL",
		`targets: [{endpoint: "http://a/debug/pprof/heap"}]`: "targets[0]::endpoint: leave out /debug/pprof/",
		"targets: [{" + endpoint + ", timeout: 5}]":          "targets[0]::timeout: 5ns",
		"targets: [{" + endpoint + ", profiles: [x]}]":       "targets[0]::profiles[0]::name",
		"targets: [{" + endpoint + `, attributes: {a: ""}}]`: `targets[0]::attributes: "a"`,
		"targets: [{" + endpoint + "}, {" + endpoint + "}]":  "targets[1]: the same as targets[0]",
	} {
		err := testbed.LoadConfig(yaml, createDefaultConfig())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "sesame")
	}
}
