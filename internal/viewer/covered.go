package viewer

import (
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/query"
	"github.com/otelcol-perf/otelcol-perf/internal/store"
)

// leastIdle is more than the default intervals. A shorter gap at the edge of a range comes from taking profiles whole.
const leastIdle = 20 * time.Second

// covered gives the seconds that each side's values are spread over. Two versions or pods are each judged over the time that
// they ran. One thing at two times is judged over its ranges, since there its idle time is part of the difference.
func covered(r query.Request, profiles []pprofile.Profile, held store.Holding) (seconds []float64) {
	sameThing := r.Base != nil && maps.EqualFunc(r.Main.Globs, r.Base.Globs, slices.Equal)
	for i, p := range profiles {
		start, span := p.Time().AsTime(), time.Duration(p.DurationNano())
		if side := []*query.Side{&r.Main, r.Base}[i]; sameThing {
			end := start.Add(span)
			for _, idle := range []time.Duration{min(start.Sub(side.From), start.Sub(held.Start)), min(side.To.Sub(end), held.End.Sub(end))} {
				if idle >= leastIdle {
					span += idle
				}
			}
		}
		seconds = append(seconds, span.Seconds())
	}
	return seconds
}
