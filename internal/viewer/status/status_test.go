package status

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
)

func serve(t *testing.T) (get func(path string) string) {
	config := DefaultConfig()
	config.Server.NetAddr.Endpoint = "127.0.0.1:0"
	server, err := config.Serve(t.Context(), componenttest.NewNopHost(), componenttest.NewNopTelemetrySettings())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return func(path string) string {
		response, err := http.Get("http://" + server.Address.String() + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		assert.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'self'")
		return string(body)
	}
}

func TestEveryReceiverIsOnOnePageBusiestFirst(t *testing.T) {
	get := serve(t)
	named := func(name string) map[string]string { return map[string]string{"service.name": name} }
	remove := Register(func(r *Report) {
		r.Targets = append(r.Targets, Target{Labels: named("unknown")}, Target{Labels: named("idle"), Vitals: Vitals{CPU: new(0.0)}})
	})
	defer Register(func(r *Report) {
		r.Targets = append(r.Targets, Target{
			Receiver: "perf/2", Labels: named("busy"), Samplers: []string{"cpu-clock at 19 Hz"}, LastProfile: time.Unix(5, 0).UTC(),
			CompleteStacks: new(0.5), Vitals: Vitals{CPU: new(1.5), Throttled: new(0.0), InstructionsPerCycle: new(2.25)},
		})
	})()
	assert.Regexp(t, `(?s)busy.*>1\.50.*>0%.*>2\.25.*bad">50%.*idle.*>0\.00.*unknown`, get("/"))
	assert.NotContains(t, get("/status"), "Profiles", "there is no viewer to link to")
	remove()
	assert.Contains(t, get("/status.json"), `"targets":[{"receiver":"perf/2","labels":{"service.name":"busy"},"samplers":["cpu-clock at 19 Hz"],`+
		`"last_profile":"1970-01-01T00:00:05Z","complete_stacks":0.5,"cpu":1.5,"throttled":0,"instructions_per_cycle":2.25}],"scrape_targets":[],"notes":[]}`)
}

func TestWorkloadsTextStaysText(t *testing.T) {
	const text = `"><img src=x>`
	labels := map[string]string{"service.name": text, "service.instance.id": text, "cgroup.path": text, text: text}
	defer Register(func(r *Report) {
		r.Targets = []Target{{Labels: labels, LastError: text, LastProfile: time.Now()}}
		r.ScrapeTargets = []ScrapeTarget{{Labels: labels, Scrapes: []Scrape{{Profile: text, Error: text}}}}
	})()
	page := serve(t)("/status")
	assert.NotContains(t, page, "<img")
	assert.Contains(t, page, "&#34;&gt;&lt;img src=x&gt;")
}
