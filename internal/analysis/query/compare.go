package query

import (
	"maps"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/store"
)

// Scale is how the base of a comparison is brought to the size of the selection.
type Scale string

// The scales. An empty one is ByTotal.
const (
	// ByTotal leaves the base as it is.
	ByTotal Scale = "total"
	// ByMean gives it the selection's observed time.
	ByMean Scale = "mean"
	// ByShare gives it the selection's total.
	ByShare Scale = "share"
)

// timeOf returns the time that a side's values are spread over. Two versions or pods are each judged over the time that
// they ran. One thing at two times is judged over all that was observed, since its idle time is part of the difference.
func (q Query) timeOf(side store.Selected) time.Duration {
	if q.Base != nil && !maps.EqualFunc(q.Main.Globs, q.Base.Globs, slices.Equal) && side.Active > 0 {
		return side.Active
	}
	return side.Observed
}

func (q Query) factor(main, base store.Selected) float64 {
	switch {
	case q.By == ByMean && !main.Averaged && q.timeOf(base) > 0:
		return float64(q.timeOf(main)) / float64(q.timeOf(base))
	case q.By == ByShare && base.Total != 0:
		return float64(main.Total) / float64(base.Total)
	}
	return 1
}

// subtract scales, negates and labels a base, as pprof -diff_base does. Each remainder goes to the next sample, which keeps the total.
func subtract(base pprofile.Profile, factor float64, label int32) {
	var carry float64
	for _, sample := range base.Samples().All() {
		value := sample.Values().At(0)
		if factor != 1 {
			exact := float64(value)*factor + carry
			value = int64(math.Round(exact))
			carry = exact - float64(value)
		}
		sample.Values().SetAt(0, -value)
		sample.AttributeIndices().Append(label)
	}
}
