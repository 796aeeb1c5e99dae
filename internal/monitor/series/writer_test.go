package series

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

var (
	spent = &Metric{Name: "spent", Kind: Counter, Fractional: true, Keys: []string{"mode"}}
	limit = (&Metric{Name: "limit", Kind: Gauge}).With()
)

func TestASeriesThatEndsGetsOneFlaggedPoint(t *testing.T) {
	var got []string
	w := Writer{Send: func(m pmetric.Metrics) {
		var line []string
		for _, p := range testbed.FromMetrics(m) {
			line = append(line, p.Name+p.Labels["mode"]+map[bool]string{false: fmt.Sprint("=", p.Value), true: " ends"}[p.Ended])
		}
		got = append(got, fmt.Sprint(m.MetricCount(), line))
	}}
	r, user, system := NewResource(map[string]string{"a": "b"}), Point{ID: spent.With("U"), Value: 0.5}, Point{ID: spent.With("S"), Value: 2}
	for _, points := range [][]Point{{user, system, {ID: limit, Value: 7}}, {user, {ID: limit}}, {user}, {user}, nil, nil} {
		w.Write(r, points, time.Now())
		w.Flush()
	}
	assert.Equal(t, []string{
		"2 [spentU=0.5 spentS=2 limit=7]", "2 [limit=0 spentU=0.5 spentS ends]", "2 [limit ends spentU=0.5]", "1 [spentU=0.5]", "1 [spentU ends]",
	}, got)
}

func TestMessagesAreBoundedAndLoseNothing(t *testing.T) {
	points, messages := 0, 0
	w := Writer{Scope: "scope", Send: func(m pmetric.Metrics) {
		require.Less(t, (&pmetric.ProtoMarshaler{}).MetricsSize(m), MaxMessageBytes+4096)
		points, messages = points+m.DataPointCount(), messages+1
	}}
	for i := range 5000 {
		w.Write(NewResource(map[string]string{"path": strings.Repeat("x", i%2000)}), []Point{{ID: spent.With("user"), Start: time.Now()}, {ID: limit}}, time.Now())
	}
	w.Flush()
	assert.Equal(t, 10000, points)
	assert.Greater(t, messages, 5)
}
