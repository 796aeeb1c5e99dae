//go:build linux && (amd64 || arm64)

package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/counter"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/series"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

func TestAnEventThatNeverHadACounterHasNoCountAndOneThatCountedNothingHasZero(t *testing.T) {
	l := newLayout("/", []event.Event{{Name: "starved"}, {Name: "quiet"}})
	s := &state{target: &target.Target{}, totals: make([]counter.Total, 2)}
	s.totals[0].Add(bpf.Credit{Enabled: 100, Missed: 100}, time.Second, true)
	s.totals[1].Add(bpf.Credit{Enabled: 100}, time.Second, true)
	since := time.Unix(5, 0)
	assert.Equal(t, []series.Point{
		{ID: eventCount.With("quiet"), Value: 0, Start: since},
		{ID: eventTime.With("quiet"), Value: 1, Start: since},
		{ID: runningRatio.With("starved"), Value: 0},
		{ID: runningRatio.With("quiet"), Value: 1},
	}, l.points(s, since))
}
