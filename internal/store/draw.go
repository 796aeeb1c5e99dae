package store

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/store/presence"
)

// minGapDivisor keeps a gap under this fraction of a step from marking it.
const minGapDivisor = 10

// draw sets the points and the mean of a line from its lanes, once their sources are settled.
func (p *plotter) draw(ctx context.Context, g *group, lanes []*lane, averaged bool) error {
	sources := make([]*presence.Source, 0, len(g.sources))
	for s := range g.sources {
		sources = append(sources, &s.Source)
	}
	observed := presence.Union(sources)
	g.Observed = time.Duration(observed.Within(p.from, p.to))
	g.Points = slices.Repeat([]float64{math.NaN()}, p.steps)
	for _, l := range lanes {
		if err := ctx.Err(); err != nil {
			return err
		}
		for step, value := range p.points(l, observed) {
			addPoint(&g.Points[step], value)
		}
	}
	if averaged {
		g.Mean = g.Total / max(presence.Weight(sources), math.SmallestNonzeroFloat64)
	} else {
		p.divideByTime(&g.Timeline, observed)
	}
	g.Partial = p.partialSteps(g.Points, sources)
	return nil
}

// divideByTime turns a line's sums into rates.
func (p *plotter) divideByTime(line *Timeline, observed presence.Spans) {
	var total float64
	for step, sum := range line.Points {
		if math.IsNaN(sum) {
			sum = 0
		}
		total += sum
		line.Points[step] = math.NaN()
		if seen := time.Duration(observed.Within(p.bounds(step))); seen > 0 {
			line.Points[step] = sum / seen.Seconds()
		}
	}
	if line.Observed > 0 {
		line.Mean = total / line.Observed.Seconds()
	}
}

func (p *plotter) partialSteps(points []float64, sources []*presence.Source) (steps []int) {
	partial := make([]bool, p.steps)
	for _, s := range sources {
		for from, to := range s.Spans.Gaps() {
			for step := p.stepOf(from); step <= p.stepOf(to); step++ {
				start, end := p.bounds(step)
				if min(end, to)-max(start, from) > (end-start)/minGapDivisor {
					partial[step] = true
				}
			}
		}
	}
	for step, isPartial := range partial {
		if isPartial && !math.IsNaN(points[step]) {
			steps = append(steps, step)
		}
	}
	return steps
}
