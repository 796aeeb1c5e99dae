//go:build linux && (amd64 || arm64)

package cost

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
)

// series has one figure from each round.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

func (s series) sum() (total float64) {
	for _, value := range s {
		total += value
	}
	return total
}

func (s series) String() string {
	if len(s) == 0 {
		return ""
	} else if len(s) == 1 {
		return fmt.Sprintf("%.4g", s[0])
	}
	return fmt.Sprintf("%.4g (%.4g to %.4g)", s.median(), slices.Min(s), slices.Max(s))
}

// over divides each round's figure by that of the same round.
func (s series) over(other series) (ratios series) {
	for i := range min(len(s), len(other)) {
		ratios = append(ratios, s[i]/other[i])
	}
	return ratios
}

type row struct{ measure, workload string }

// table holds every figure by row and profiler.
type table struct {
	rows  []row
	cells map[row]map[string]series
}

func (t *table) add(measure, workload, profiler string, value float64) {
	r := row{measure, workload}
	if t.cells[r] == nil {
		t.rows, t.cells[r] = append(t.rows, r), map[string]series{}
	}
	t.cells[r][profiler] = append(t.cells[r][profiler], value)
}

// sortedRows keeps the rows of one measure together.
func (t *table) sortedRows() []row {
	first := func(r row) int {
		return slices.IndexFunc(t.rows, func(other row) bool { return other.measure == r.measure })
	}
	return slices.SortedStableFunc(slices.Values(t.rows), func(a, b row) int { return first(a) - first(b) })
}

func (t *table) write(to io.Writer) error {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintf(w, "median (least to most)\t\t%s\t%s\tours/peer\t%s\t%s\n", ours, peer, perfRecord, none)
	for _, r := range t.sortedRows() {
		c := t.cells[r]
		_, _ = fmt.Fprintf(w, "%s\t%s\t%v\t%v\t%v\t%v\t%v\n", r.measure, r.workload, c[ours], c[peer], c[ours].over(c[peer]), c[perfRecord], c[none])
	}
	return w.Flush()
}
