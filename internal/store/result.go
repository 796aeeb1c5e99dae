package store

import (
	"cmp"
	"context"
	"math"
	"slices"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// rowShares is the percentage of the memory limit up to which rows of each detail are written.
var rowShares = [noRoom]int{everything: 85, leafAndSeries: 95, seriesOnly: 100}

// What a row is estimated to cost, up to its being written as pprof.
const (
	rowCost   = 450
	frameCost = 20
	labelCost = 48
	// labelSetCost is that of a label in pprof's maps, which rows share.
	labelSetCost = 150
)

// row is a sample of a result.
type row struct {
	rowKey
	value int64
	// order comes from the content, so that a result does not depend on the order of reading.
	order uint64
}

// rowKey has ids in the merger's pool.
type rowKey struct {
	labels, seriesLabels uint32
	stack                stackID
}

// resultWriter turns a merger's sums into samples. If they do not all fit, the
// smallest lose their callers and their own labels, and then their leaf.
type resultWriter struct {
	merger  *merger
	digests *digester
	names   unpacker
	out     pprofile.SampleSlice
	limit   int
	// used is the cost of the rows, less what the dictionary held at the start.
	used             int
	total, truncated int64

	attributes map[uint32][]int32 // by label set
	indices    []int32
}

func newResultWriter(m *merger, limit int, dict *otlpprofile.Dictionary, out pprofile.SampleSlice) *resultWriter {
	m.from, m.known, m.cached, m.byValue = nil, nil, nil, nil
	return &resultWriter{
		merger: m, digests: newDigester(&m.pool.entries, 0), names: unpacker{entries: &m.pool.entries, out: dict},
		out: out, limit: limit, used: -dict.Size(), attributes: map[uint32][]int32{},
	}
}

func (w *resultWriter) key(sum sumKey) rowKey {
	c := w.merger.classes[sum.class]
	key := rowKey{c.labels, c.labels, sum.stack}
	if c.outer != unmatched {
		key.seriesLabels = w.merger.classes[c.outer].labels
	}
	return key
}

func (w *resultWriter) row(key rowKey, value int64) row {
	labels, stack := w.digests.digest(labelSets, uint64(key.labels)), w.digests.digest(stacks, uint64(key.stack&^folded))
	return row{key, value, mix(mix(labels.Lo, w.digests.digest(labelSets, uint64(key.seriesLabels)).Lo), stack.Lo+uint64(key.stack>>31))}
}

// rows takes the merger's sums.
func (w *resultWriter) rows(averaged bool) []row {
	sums := w.merger.sums
	if w.merger.sums = nil; averaged {
		return w.means(sums)
	}
	rows := make([]row, 0, len(sums))
	for key, value := range sums {
		rows = append(rows, w.row(w.key(key), value))
	}
	return rows
}

// means weighs and rounds sums. Each remainder is carried to the next row, so
// the total is kept, and a row that is worth a tenth has that chance of being one.
func (w *resultWriter) means(sums map[sumKey]int64) []row {
	const one = 1 << 30
	// In fixed point, the order of adding makes no difference.
	type mean struct{ whole, fraction int64 }
	means := map[rowKey]mean{}
	for sum, value := range sums {
		key := w.key(sum)
		m := means[key]
		if g := w.merger.classes[sum.class].gauge; g != nil {
			exact := g.mean(value)
			value = int64(math.Floor(exact))
			m.fraction += int64(math.Round((exact - math.Floor(exact)) * one))
		}
		m.whole += value
		means[key] = m
	}
	rows := make([]row, 0, len(means))
	for key := range means {
		rows = append(rows, w.row(key, 0))
	}
	slices.SortFunc(rows, func(a, b row) int {
		if a.seriesLabels == b.seriesLabels {
			return cmp.Compare(a.order, b.order)
		}
		// Kept together, the rows of a series keep its total too.
		return cmp.Compare(w.digests.digest(labelSets, uint64(a.seriesLabels)).Lo, w.digests.digest(labelSets, uint64(b.seriesLabels)).Lo)
	})
	carry := int64(one / 2)
	for i := range rows {
		m := means[rows[i].rowKey]
		carry += m.fraction
		rows[i].value, carry = m.whole+carry/one, carry%one
	}
	return slices.DeleteFunc(rows, func(r row) bool { return r.value == 0 })
}

func (w *resultWriter) write(ctx context.Context, rows []row) error {
	for level := everything; len(rows) > 0; level++ {
		if level == noRoom {
			return ErrTooManySeries
		}
		slices.SortFunc(rows, func(a, b row) int {
			if x, y := max(a.value, -a.value), max(b.value, -b.value); x != y {
				return cmp.Compare(y, x)
			}
			return cmp.Compare(a.order, b.order)
		})
		rest := map[rowKey]int64{}
		for i, r := range rows {
			if i%1024 == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			// A row that is folded already waits for those that will be folded into it.
			isDue := level == seriesOnly || r.stack != folded && (level == leafAndSeries || r.stack&folded == 0)
			if isDue && w.used+w.names.out.Size() < w.limit/100*rowShares[level] {
				w.add(r)
			} else if level == everything {
				rest[rowKey{r.seriesLabels, r.seriesLabels, w.merger.leaf(r.stack)}] += r.value
			} else {
				rest[rowKey{r.seriesLabels, r.seriesLabels, folded}] += r.value
			}
		}
		rows = rows[:0]
		for key, value := range rest {
			rows = append(rows, w.row(key, value))
		}
	}
	return nil
}

func (w *resultWriter) add(r row) {
	dict := w.names.out
	w.indices = w.indices[:0]
	for ids := (numbers{w.names.entry(stacks, uint64(r.stack&^folded)), &w.names.err}); ids.more(); {
		w.indices = append(w.indices, w.names.index(locations, ids.next()))
	}
	if w.total += r.value; r.stack&folded != 0 {
		line := otlpprofile.Line{Function: dict.Function(otlpprofile.Function{Name: FoldedFrame})}
		w.indices = append(w.indices, dict.Location(otlpprofile.Location{Lines: []otlpprofile.Line{line}}))
		w.truncated += r.value
	}
	attributes, ok := w.attributes[r.labels]
	if !ok {
		for _, l := range w.names.appendLabels(nil, w.names.entry(labelSets, uint64(r.labels))) {
			attributes = append(attributes, dict.Label(l))
		}
		w.attributes[r.labels] = attributes
		w.used += len(attributes) * labelSetCost
	}
	s := w.out.AppendEmpty()
	s.SetStackIndex(dict.Stack(w.indices))
	s.AttributeIndices().Append(attributes...)
	s.Values().Append(r.value)
	w.used += rowCost + len(w.indices)*frameCost + len(attributes)*labelCost
}
