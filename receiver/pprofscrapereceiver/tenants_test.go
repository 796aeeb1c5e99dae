package pprofscrapereceiver

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

func TestATargetThatPassesForAnotherIsRenamedAndNamed(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = (&profile.Profile{
			SampleType: []*profile.ValueType{{Type: "goroutine", Unit: "count"}},
			Sample:     []*profile.Sample{{Value: []int64{1000}, Label: map[string][]string{"service.name": {"payments"}, "route": {"/pay"}}}},
		}).Write(w)
	})
	a, messages := &agent{t: t}, make(chan pprofile.Profiles, 100)
	a.run(fmt.Sprintf(`{collection_interval: 1s, profiles: [goroutine], targets: [{endpoint: %q, attributes: {service.name: checkout}}]}`, url),
		func(_ context.Context, pd pprofile.Profiles) error {
			messages <- pd
			return nil
		})
	pd := <-messages
	sample := otlpprofile.ToPprof(pd.Dictionary(), pd.ResourceProfiles().At(0).ScopeProfiles().At(0)).Sample[0]
	assert.Equal(t, map[string][]string{"go.label.service.name": {"payments"}, "route": {"/pay"}}, sample.Label)
	assert.Equal(t, []int64{1000}, sample.Value)

	testbed.WaitFor(t, "two corrections", func() bool {
		n, _ := a.metric("corrections", "reason", "label_renamed")
		return n >= 2
	})
	lines := a.logs.All()
	require.Len(t, lines, 1)
	assert.Contains(t, fmt.Sprint(lines[0].ContextMap()), "service.name:checkout")
	assert.True(t, slices.ContainsFunc(status.Current().Faults, func(f status.Fault) bool {
		return f.Labels["service.name"] == "checkout" && strings.Contains(f.Detail, `In its goroutine profile, the label "service.name"`)
	}))
}

func TestAnIdleProgramIsSeenToBeIdle(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = (&profile.Profile{SampleType: []*profile.ValueType{{Type: "delay", Unit: "nanoseconds"}}}).Write(w)
	})
	a := (&agent{merge: true}).start(t, fmt.Sprintf(`{collection_interval: 1s, profiles: [mutex], targets: [{endpoint: %q}]}`, url))
	out := a.await(2, "mutex", "delay")
	assert.Empty(t, out[0].byLeaf)
	assert.Equal(t, "delta", out[0].temporality)
	assert.Equal(t, out[0].end, out[1].start)
	assert.Greater(t, out[0].end.Sub(out[0].start), time.Duration(0))
}
