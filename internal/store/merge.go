package store

import (
	"errors"
	"slices"

	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// FoldedFrame is the caller given to samples that lost their stack because
// a result reached its memory limit.
const FoldedFrame = "[folded by the query]"

// ErrTooManySeries means that a result would pass its memory limit even with no stacks.
var ErrTooManySeries = errors.New("too many distinct sets of attributes match")

// detail is how much of a sample a row keeps.
type detail byte

const (
	everything detail = iota
	leafAndSeries
	seriesOnly
)

// shareOfLimit is the percentage of the memory limit up to which rows of each detail are added.
var shareOfLimit = [...]int{everything: 75, leafAndSeries: 95, seriesOnly: 100}

// What a row is estimated to cost, up to its being written as pprof.
const (
	rowCost   = 450
	frameCost = 20
	labelCost = 48
	// labelSetCost is that of a label in pprof's maps, which rows share.
	labelSetCost = 150
)

// merger sums samples from any number of segments into one profile.
type merger struct {
	dict  *otlpprofile.Dictionary
	out   pprofile.SampleSlice
	seed  uint64
	limit int

	rows      map[digest]int32
	values    []int64
	truncated []bool
	labelSets map[digest]bool
	// used is the cost of the rows, less what dict held at the start.
	used int

	key     []byte
	indices []int32
}

// row returns the row that a sample is summed into. Past the memory limit a
// sample that has no row yet shares one that keeps less, so totals stay exact.
func (m *merger) row(d *decoder, of *seriesState, stack []uint64, own []otlpprofile.Label) (int32, error) {
	for level := everything; level <= seriesOnly; level++ {
		switch level {
		case leafAndSeries:
			stack, own = stack[:min(1, len(stack))], nil
		case seriesOnly:
			stack = nil
		}
		m.key = appendDigest(m.key[:0], of.digest)
		for _, l := range own {
			m.key = appendLabelText(m.key, l)
		}
		labelSet := xxh3.Hash128Seed(m.key, m.seed)
		m.key = appendDigest(append(m.key[:0], byte(level)), labelSet)
		for _, id := range stack {
			m.key = appendDigest(m.key, d.digest(locations, id))
		}
		if d.err != nil {
			return 0, d.err
		}
		key := xxh3.Hash128Seed(m.key, m.seed)
		if row, ok := m.rows[key]; ok {
			return row, nil
		}
		if m.used+m.dict.Size() >= m.limit/100*shareOfLimit[level] {
			continue
		}
		if !m.labelSets[labelSet] {
			m.labelSets[labelSet] = true
			m.used += (len(of.labels) + len(own)) * labelSetCost
		}
		m.rows[key] = int32(len(m.values))
		m.addRow(d, of.labels, stack, own, level != everything)
		return m.rows[key], nil
	}
	return 0, ErrTooManySeries
}

func (m *merger) addRow(d *decoder, inherited []otlpprofile.Label, stack []uint64, own []otlpprofile.Label, truncated bool) {
	m.indices = m.indices[:0]
	for _, id := range stack {
		m.indices = append(m.indices, d.add(locations, id))
	}
	if truncated {
		line := otlpprofile.Line{Function: m.dict.Function(otlpprofile.Function{Name: FoldedFrame})}
		m.indices = append(m.indices, m.dict.Location(otlpprofile.Location{Lines: []otlpprofile.Line{line}}))
	}
	s := m.out.AppendEmpty()
	s.SetStackIndex(m.dict.Stack(m.indices))

	m.indices = m.indices[:0]
	for _, l := range inherited {
		if !slices.ContainsFunc(own, func(o otlpprofile.Label) bool { return o.Key == l.Key }) {
			m.indices = append(m.indices, m.dict.Label(l))
		}
	}
	for _, l := range own {
		m.indices = append(m.indices, m.dict.Label(l))
	}
	s.AttributeIndices().Append(m.indices...)

	m.values, m.truncated = append(m.values, 0), append(m.truncated, truncated)
	m.used += rowCost + len(stack)*frameCost + len(m.indices)*labelCost
}

// finish writes the sums, and returns their total and how much of it lost its stack.
func (m *merger) finish() (total, truncated int64) {
	for i, value := range m.values {
		m.out.At(i).Values().Append(value)
		total += value
		if m.truncated[i] {
			truncated += value
		}
	}
	return total, truncated
}
