//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func runLabeller(t *testing.T, program, rounds, yaml string) (*agent, testbed.Samples) {
	top := testbed.NewCgroup(t)
	process := top.Child("go").Start(program, rounds).Waiting()
	a := startAgent(t, top, configured(t, "{collection_interval: 1h, "+yaml+"}"))
	process.Resume().Wait()
	return a, a.finish().In("main.spin")
}

func assertLabels(t *testing.T, program string) {
	rounds := "800"
	if testbed.InGuest() { // for as many samples at its lower rate
		rounds = "3200"
	}
	a, samples := runLabeller(t, program, rounds, "")
	split := samples.In("main.split")
	large, small := split.With("tenant", "large").CPU().Seconds()/split.CPU().Seconds(), split.With("tenant", "small").CPU().Seconds()/split.CPU().Seconds()
	t.Logf("%.1f%% and %.1f%% of %v", 100*large, 100*small, split.CPU())
	// The samples before the agent has recognised the program have no labels, and in a guest that takes long.
	assert.Greater(t, large+small, leastShare(0.98))
	assert.InDelta(t, 0.75, large/(large+small), 0.03)
	assert.Equal(t, split.With("route", "/cart").CPU(), split.CPU()-split.With("tenant", "").CPU())
	assert.Equal(t, samples.In("main.unlabelled").CPU(), samples.In("main.unlabelled").With("tenant", "").With("request", "").With("span_id", "").CPU())

	traced := samples.In("main.traced")
	assert.InEpsilon(t, traced.CPU(), traced.With("link", "0123456789abcdef0123456789abcdef 00f067aa0ba902b7").With("span_id", "").CPU(), 0.1)

	awkward, requests := samples.In("main.awkward"), map[string]bool{}
	labelled := awkward.With("go.label.service.name", "other")
	require.NotEmpty(t, labelled)
	for _, s := range labelled {
		assert.Equal(t, "go", s.Labels["service.name"], "no program can pass for another")
		assert.Contains(t, []string{strings.Repeat("x", 128), ""}, s.Labels["long"])
	}
	// A sample outside the loop uses up a value too.
	for _, s := range a.finish() {
		requests[s.Labels["request"]] = true
	}
	delete(requests, "")
	assert.Len(t, requests, 65)
	assert.Contains(t, requests, "[other]")
	assert.Positive(t, a.count("records_dropped", "go_label"))
}

func TestGoLabelsInAStrippedProgram(t *testing.T) { assertLabels(t, testbed.Labeller(t)) }

func TestAnAllowListNarrowsGoLabels(t *testing.T) {
	_, samples := runLabeller(t, testbed.Labeller(t), "400", "languages: {go_labels: {keys: [tenant]}}")
	assert.NotEmpty(t, samples.With("tenant", "small"))
	assert.Len(t, samples.With("route", "").With("request", ""), len(samples))
	assert.Less(t, len(samples.With("link", "")), len(samples))
}

func TestOfAThousandGoLabelsNoneButTheChosenIsExportedAndTheUnreadAreCounted(t *testing.T) {
	top := testbed.NewCgroup(t)
	p := top.Start(testbed.Labeller(t), "crowd").Waiting()
	a := startAgent(t, top, configured(t, "languages: {go_labels: {keys: [many000, many999]}}"))
	p.Resume()
	testbed.WaitFor(t, "labelled samples", func() bool { return len(a.delivered().With("many000", "x")) > 0 })
	p.Kill()
	samples := a.finish()

	// The last is chosen too, but only a goroutine's first 16 are read.
	for _, s := range samples {
		for key := range s.Labels {
			assert.True(t, key == "many000" || !strings.Contains(key, "many"), key)
		}
	}
	const unread = 1000 - 16
	dropped := a.count("records_dropped", "go_label")
	assert.True(t, dropped > 0 && dropped%unread == 0, "%d dropped", dropped)
}
