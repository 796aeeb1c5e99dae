package presence

import "slices"

// maxMissed is how many snapshots in a row a gauge can miss and keep its weight. A longer silence is an absence.
const maxMissed = 2

// Weigh sets the Weight of each settled gauge to the time in which it was
// present, over the time in which any was. So a pod that is replaced half way
// counts once. It cuts their Spans to [from, to), in which each must have a snapshot.
func Weigh(gauges []*Source, from, to int64) {
	alignEdges(gauges)
	for _, g := range gauges {
		g.Spans = slices.DeleteFunc(g.Spans, func(s span) bool { return s.last < from || s.start >= to })
		for i, s := range g.Spans {
			g.Spans[i].start, g.Spans[i].end = max(s.start, from), min(s.end, to)
		}
	}
	whole := float64(max(1, presentTime(gauges)))
	for _, g := range gauges {
		g.whole = whole
		g.Weight = Weight([]*Source{g})
	}
}

// Weight returns the share of the time for which any of some weighed gauges was present.
func Weight(gauges []*Source) float64 {
	if len(gauges) == 0 {
		return 0
	}
	return float64(presentTime(gauges)) / gauges[0].whole
}

func presentTime(gauges []*Source) int64 {
	var all Spans
	for _, g := range gauges {
		all = append(all, slices.Clone(g.Spans).merged(func(s span) int64 { return s.reach + maxMissed*s.interval })...)
	}
	return all.merged(ownEnd).Length()
}

// alignEdges gives one start and one end to the spans that begin or end when all
// observing does. Gauges take turns, so the last to be measured was there from the start too.
func alignEdges(gauges []*Source) {
	union := slices.Clone(Union(gauges))
	ends := make([]int64, len(union))
	for i, whole := range union {
		ends[i] = whole.end
	}
	slack := func(s span) int64 { return s.interval + s.interval/10 }
	for _, g := range gauges {
		for _, own := range g.Spans {
			// Observing has ended once the first of those that remain is overdue.
			if i := union.firstAfter(own.start); union[i].last-own.last <= slack(own) {
				ends[i] = min(ends[i], max(own.end, union[i].last+1))
			}
		}
	}
	for _, g := range gauges {
		for j, own := range g.Spans {
			i := union.firstAfter(own.start)
			if own.start-union[i].start <= slack(own) {
				g.Spans[j].start = union[i].start
			}
			if union[i].last-own.last <= slack(own) {
				g.Spans[j].end = ends[i]
			}
		}
		g.Spans = g.Spans.merged(ownEnd)
	}
}
