package store

import (
	"errors"
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/pprofwire"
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
	noRoom
)

// sumShares is the percentage of the memory limit up to which sums of each detail are added.
var sumShares = [noRoom]int{everything: 60, leafAndSeries: 68, seriesOnly: 75}

// What the parts of a merger cost, beside its pool.
const (
	sumCost   = 28
	knownCost = 40
	classCost = 100
	// maxSums keeps the offsets of a pool within 32 bits.
	maxSums = 2 << 30
)

// stackID is the id of a stack in a pool, with a flag.
type stackID uint32

// folded marks a stack that has lost its callers.
const folded stackID = 1 << 31

// merger sums samples from any number of files. A sum takes a small part of the
// memory of a row in a result, so the largest can be chosen when all are known.
type merger struct {
	keep  func(key string) bool
	limit int
	pool  pool
	from  *copier

	sums    map[sumKey]int64
	classes []rowClass
	byValue map[rowClass]class
	// known has the stacks that roll-ups name, and cached those of the segment being read.
	known, cached map[digest]stackID
	seed          uint64
	scratch       []byte
}

type sumKey struct {
	class class
	stack stackID
}

// rowClass is all that tells the sums of one stack apart.
type rowClass struct {
	// labels is in the pool, or notFound if there was no room for those of the samples.
	labels uint32
	gauge  *gauge
	// outer has only the labels of the series. It is unmatched if this is such a class.
	outer class
}

func newMerger(sel Selection, from *entries) *merger {
	m := &merger{
		keep: sel.Keep, limit: min(sel.MemoryLimit, maxSums-1), seed: rand.Uint64(),
		sums: map[sumKey]int64{}, byValue: map[rowClass]class{}, known: map[digest]stackID{}, cached: map[digest]stackID{},
	}
	m.from = newCopier(from, m.pool.intern)
	return m
}

func (m *merger) beginFile() {
	m.from.reset()
	clear(m.cached)
}

// room returns the most detail that a new sum may have.
func (m *merger) room() (d detail) {
	size := m.pool.size + len(m.sums)*sumCost + len(m.known)*knownCost + len(m.classes)*classCost
	for d < noRoom && size >= m.limit/100*sumShares[d] {
		d++
	}
	return d
}

func (m *merger) class(of *seriesState, own []otlpprofile.Label) (class, error) {
	if of.whole == unmatched {
		classes := len(m.classes)
		of.whole = m.intern(rowClass{labels: m.labelSet(of.labels, nil), gauge: of.gauge, outer: unmatched})
		if len(m.classes) > classes && m.room() == noRoom {
			return unmatched, ErrTooManySeries
		}
	}
	c := rowClass{gauge: of.gauge, outer: of.whole}
	c.labels = m.labelSet(of.labels, own)
	if _, ok := m.byValue[c]; !ok && m.room() > everything {
		c.labels = notFound
	}
	return m.intern(c), nil
}

func (m *merger) intern(c rowClass) class {
	id, ok := m.byValue[c]
	if !ok {
		id = class(len(m.classes))
		m.byValue[c], m.classes = id, append(m.classes, c)
	}
	return id
}

// labelSet returns the id of the labels that a sample shows. Those with
// labels of their own are only looked for, once there is no room for them.
func (m *merger) labelSet(inherited, own []otlpprofile.Label) uint32 {
	intern := m.pool.intern
	if len(own) > 0 && m.room() > everything {
		intern = m.pool.find
	}
	text := func(s string) uint64 { return intern(texts, []byte(s)) }
	m.scratch = m.scratch[:0]
	for _, l := range inherited {
		if (m.keep == nil || m.keep(l.Key)) && !hasKey(own, l.Key) {
			m.scratch = putLabels(m.scratch, pprofwire.SampleLabel, text, l)
		}
	}
	for _, l := range own {
		if m.keep == nil || m.keep(l.Key) {
			m.scratch = putLabels(m.scratch, pprofwire.SampleLabel, text, l)
		}
	}
	return uint32(intern(labelSets, m.scratch))
}

// addEncoded adds a sample of the segment being read.
func (m *merger) addEncoded(c class, stack []byte, value int64) {
	key := xxh3.Hash128Seed(stack, m.seed)
	id, ok := m.cached[key]
	if !ok {
		if id = m.copyStack(stack); m.from.from.err != nil {
			return // The reader reports it.
		}
		if len(m.cached) >= maxCached {
			clear(m.cached)
		}
		m.cached[key] = id
	}
	m.add(c, id, value)
}

// addNamed adds a sum of the roll-up being read, which spells out a stack only if it is new.
func (m *merger) addNamed(c class, name digest, stack uint64, value int64) {
	id, ok := m.known[name]
	if !ok {
		id = folded
		if m.room() < seriesOnly {
			id = m.copyStack(m.from.from.entry(stacks, stack))
			m.known[name] = id
		}
	}
	m.add(c, id, value)
}

func (m *merger) copyStack(stack []byte) stackID {
	switch m.room() {
	case everything:
		return stackID(m.pool.intern(stacks, m.from.rewrite(stacks, stack)))
	case leafAndSeries:
		return stackID(m.pool.intern(stacks, m.from.rewrite(stacks, leafOf(stack)))) | folded
	}
	return folded
}

func leafOf(stack []byte) []byte {
	for i, b := range stack {
		if b < 0x80 {
			return stack[:i+1]
		}
	}
	return stack
}

// leaf returns what is left of a stack in the pool without its callers.
func (m *merger) leaf(id stackID) stackID {
	return stackID(m.pool.intern(stacks, leafOf(m.pool.entry(stacks, uint64(id&^folded))))) | folded
}

// add adds to a sum. Past the memory limit a sample that has no sum yet shares
// one that keeps less, so totals stay exact.
func (m *merger) add(c class, stack stackID, value int64) {
	room, key := m.room(), sumKey{c, stack}
	if room == everything && stack&folded == 0 {
		m.sums[key] += value
		return
	}
	has := func(key sumKey) bool { _, ok := m.sums[key]; return ok }
	if stack&folded != 0 || !has(key) {
		key = sumKey{m.classes[c].outer, folded}
		leaf := m.pool.find(stacks, leafOf(m.pool.entry(stacks, uint64(stack&^folded))))
		if withLeaf := (sumKey{key.class, stackID(leaf) | folded}); leaf != notFound && has(withLeaf) {
			key = withLeaf
		} else if room <= leafAndSeries {
			key.stack = m.leaf(stack)
		}
	}
	m.sums[key] += value
}
