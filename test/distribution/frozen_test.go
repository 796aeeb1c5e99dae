//go:build linux && (amd64 || arm64)

package distribution

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// spansIn reads the whole lines that the file exporter has written.
func spansIn(t *testing.T, file string) (spans testbed.Spans) {
	data, _ := os.ReadFile(file) // it is not there at first
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		profiles, err := (&pprofile.JSONUnmarshaler{}).UnmarshalProfiles(line)
		require.NoError(t, err)
		spans = append(spans, testbed.SpansOf(profiles)...)
	}
	return spans
}

func TestTheTimeThatAFrozenAgentMissedIsAGapAndTheRateStaysRight(t *testing.T) {
	top, a := testbed.NewCgroup(t), newAgent(t)
	steady, file := top.Child("steady.service"), filepath.Join(a.dir, "profiles.json")
	a.config = fmt.Sprintf("{exporters: {file: {path: %q}}, service: {pipelines: {profiles: {exporters: [pprof, file]}}}}", file)
	steady.Start(testbed.CWorkload(t, "hot_loop"), "duty", "22")
	// The ring of this budget holds a few seconds of these samples.
	a.start(fmt.Sprintf(`collection_interval: 1s, samplers: [{frequency: 997}], memory_budget_mib: 32, cpu_budget_percent: 100, cgroups: {include: ["%s/**"]}`, top.Path))
	start, usedBefore := time.Now(), steady.CPUTime()
	awaitProfile := func() {
		now := time.Now()
		testbed.WaitFor(t, "a profile", func() bool {
			return len(spansIn(t, file).Where(func(s testbed.Span) bool { return s.Start.After(now) })) > 0
		})
	}
	awaitProfile()

	require.NoError(t, unix.Kill(a.PID, unix.SIGSTOP))
	frozenAt := steady.CPUTime()
	testbed.WaitFor(t, "the ring to overflow", func() bool { return steady.CPUTime()-frozenAt > 2*time.Second })
	require.NoError(t, unix.Kill(a.PID, unix.SIGCONT))
	awaitProfile()

	rate := (steady.CPUTime() - usedBefore).Seconds() / time.Since(start).Seconds()
	spans := spansIn(t, file)
	missed := spans[len(spans)-1].End.Sub(spans[0].Start) - spans.Covered()
	t.Logf("%.3f cores, sampled as %v in %v, with %v missed", rate, spans.Total(), spans.Covered(), missed)
	assert.Greater(t, missed, 3*time.Second)
	steady.AssertSampled(time.Duration(rate*float64(spans.Covered())), spans.Total(), 0.1)
	assert.Positive(t, a.count("samples_lost", `reason="ring_full"`))
}
