package viewer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/query"
	"github.com/otelcol-perf/otelcol-perf/internal/store"
)

const (
	// groupParameter names the attribute for each of whose values there is a line.
	groupParameter        = "view.group"
	mostGroups, mostSteps = 200, 180
)

// line is static/api.js's Line. Sums are given per second.
type line struct {
	Value      string            `json:"value"`
	Attributes map[string]string `json:"attributes"`
	Mean       float64           `json:"mean"`
	Points     []*float32        `json:"points"`
}

// timelinesFormat is static/api.js's Timelines.
var timelinesFormat = query.Format{Header: jsonHeader, Parameters: []string{groupParameter}, Render: func(ctx context.Context, r query.Request, w io.Writer) (bool, error) {
	q := store.TimelineQuery{Selection: r.Main.Selection, GroupBy: r.Values.Get(groupParameter), Limit: mostGroups}
	q.MemoryLimit, q.Step = r.MemoryLimit, (q.To.Sub(q.From)/mostSteps).Truncate(time.Second)+time.Second
	q.Ongoing = true // so that a line is drawn up to the end of its range
	found, err := r.Store.Timelines(ctx, q)
	if mixed, ok := errors.AsType[*store.MixedUnitsError](err); ok {
		return false, &query.ParameterError{Name: "type", Cause: mixed}
	} else if err != nil {
		return false, err
	}
	// Time before the first profile and after the last is not time in which nothing happened.
	held := holdingOf(r.Store, found.Type)
	seconds := func(from, to time.Time) float64 {
		if found.Averaged {
			return 1
		}
		first, last := max(from.Sub(q.From), held.Start.Sub(q.From)), min(to.Sub(q.From), q.To.Sub(q.From), held.End.Sub(q.From))
		if last <= first { // as for profiles that have no duration
			return to.Sub(from).Seconds()
		}
		return (last - first).Seconds()
	}
	convert := func(t store.Timeline) line {
		// The total has whole profiles, and the points only their parts that lie in the range.
		l, sum := line{t.Value, t.Attributes, t.Total, make([]*float32, len(t.Points))}, 0.0
		for i, value := range t.Points {
			if from := q.From.Add(time.Duration(i) * q.Step); !math.IsNaN(value) {
				l.Points[i], sum = new(float32(value/seconds(from, from.Add(q.Step)))), sum+value
			}
		}
		if !found.Averaged {
			l.Mean = sum / seconds(q.From, q.To)
		}
		return l
	}
	groups := []line{}
	for _, group := range found.Groups {
		groups = append(groups, convert(group))
	}
	slices.SortStableFunc(groups, func(a, b line) int { return cmp.Compare(b.Mean, a.Mean) })
	return false, json.NewEncoder(w).Encode(map[string]any{
		"type": found.Type.Name, "unit": found.Type.Unit, "averaged": found.Averaged,
		"from": q.From.UnixMilli(), "to": q.To.UnixMilli(), "step": q.Step.Milliseconds(),
		"all": convert(found.All), "groups": groups, "omitted": found.Omitted, "keys": append([]string{}, found.Keys...), "damaged": found.DamagedFiles,
	})
}}

func holdingOf(s *store.Store, t store.SampleType) store.Holding {
	for _, h := range s.Holdings() {
		if h.Type == t {
			return h
		}
	}
	return store.Holding{}
}

// typesFormat is static/api.js's Contents.
var typesFormat = query.Format{Header: jsonHeader, Render: func(_ context.Context, r query.Request, w io.Writer) (bool, error) {
	types := []map[string]any{}
	for _, h := range r.Store.Holdings() {
		types = append(types, map[string]any{"name": h.Type.Name, "unit": h.Type.Unit, "start": h.Start.UnixMilli(), "end": h.End.UnixMilli()})
	}
	return false, json.NewEncoder(w).Encode(map[string]any{"now": time.Now().UnixMilli(), "holdings": types})
}}
