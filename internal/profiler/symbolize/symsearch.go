package symbolize

import (
	"cmp"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
)

const (
	// A table of up to smallTable entries is read through whenever it is needed, and is never put off.
	smallTable = symbolsPerRead
	// A table of over hugeTable entries is indexed only when it is needed again, which spares brief programs the cost.
	hugeTable = 64 << 10
)

// searchedOnce is cached for a huge table that has had a pass.
type searchedOnce struct{}

func (searchedOnce) Bytes() int { return entryOverhead }

// symbolSource is one of the symbol tables that may name a file's addresses.
type symbolSource struct {
	// owner and kind are its key in the cache.
	owner *objfile.File
	kind  string
	table *symtab
	// found is nil until the table has been searched.
	found *matches
}

// search finds the functions around all the native addresses that are being named.
func (n *naming) search(source *symbolSource) *matches {
	m := &matches{table: source.table, wanted: n.native.wanted}
	err := n.reserving(source.owner, source.kind+" matches", func(reserve dwarf.Reserve) error {
		m.reserve = reserve
		if source.table.count <= smallTable {
			return m.table.each(0, m.table.count, m.consider)
		}
		return n.searchLarge(source, m)
	})
	if err = cmp.Or(err, m.err); err != nil {
		n.note(err)
		m.functions = nil
	}
	m.sort()
	return m
}

// searchLarge reads only what the table's index points to, or else all of the table.
func (n *naming) searchLarge(source *symbolSource, m *matches) error {
	index, indexed := n.get(source.indexKey()).(*symbolIndex)
	if indexed && index.starts != nil {
		for _, r := range index.rangesFor(m.table, m.wanted.sorted) {
			if err := m.table.each(r.from, r.to, m.consider); err != nil {
				return err
			}
		}
		return nil
	}
	var functions extent
	err := n.spend(&n.symbolTime, func() error {
		return m.table.each(0, m.table.count, func(entry int, fn function) {
			functions.add(fn)
			m.consider(entry, fn)
		})
	})
	if err == nil && !indexed {
		n.indexIfWorthwhile(source, functions)
	}
	return err
}

func (s *symbolSource) indexKey() cache.Key { return keyOf(s.owner, s.kind+" index") }

// indexIfWorthwhile may fail quietly, since another pass can stand in for the index.
func (n *naming) indexIfWorthwhile(source *symbolSource, functions extent) {
	searched := keyOf(source.owner, source.kind+" searched")
	if source.table.count > hugeTable && n.get(searched) == nil {
		n.cache.Put(n.tenant, searched, searchedOnce{})
		return
	}
	// Many are needed at once when the agent starts, so they are spread over intervals.
	if source.table.count > hugeTable && n.lineTime.Cores > 0 && n.indexTime.Load() <= 0 {
		return
	}
	// An index that displaced another would be displaced in turn, and building both costs more than passes do.
	if functions.indexBytes() > n.cache.Room(n.tenant) {
		return
	}
	// Passes give names, so their allowance is the last to pay for an index.
	allowance := &n.lineTime
	if allowance.Exhausted(n.tenant) {
		allowance = &n.symbolTime
	}
	var index *symbolIndex
	before := n.borrowed
	err := n.spend(allowance, func() (err error) {
		index, err = buildIndex(source.table, functions)
		return err
	})
	n.indexTime.Add(int64(before - n.borrowed))
	if err == nil && source.owner.Verify() == nil {
		n.putIndex(source.indexKey(), index)
	}
}
