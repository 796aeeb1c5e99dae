package symbolize

import (
	"cmp"
	"unsafe"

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

// search is the search of one of the symbol tables that may name a file's addresses.
type search struct {
	matches
	// owner is the file that has the table.
	owner *objfile.File
	key   cache.Key
	done  bool
	// toIndex is set if the table is worth an index.
	toIndex *extent
}

func (s *search) keyOf(what string) cache.Key {
	key := s.key
	key.Kind += " " + what
	return key
}

// run finds the functions around all the native addresses that are being named.
func (n *naming) run(s *search) {
	s.done = true
	wanted := newAddressSet(n.native.wanted)
	err := n.reserving(s.owner, s.key.Kind, func(reserve dwarf.Reserve) error {
		var refused error
		err := n.eachCandidate(s, func(_ int, fn function) {
			if !wanted.anyIn(fn) || refused != nil {
				return
			}
			if len(s.functions) == cap(s.functions) {
				refused = reserve(2 * len(s.functions) * int(unsafe.Sizeof(fn)))
			}
			s.functions = append(s.functions, fn)
		})
		return cmp.Or(err, refused)
	})
	if err != nil {
		n.note(err)
		s.functions = nil
	}
	s.sort()
}

// eachCandidate visits the functions that the table's index points to, or else all of them.
func (n *naming) eachCandidate(s *search, visit func(int, function)) error {
	if s.table.count <= smallTable {
		return s.table.each(0, s.table.count, visit)
	}
	index, indexed := n.get(s.keyOf("index")).(*symbolIndex)
	if indexed && index.starts != nil {
		for _, r := range index.rangesFor(s.table, n.native.wanted) {
			if err := s.table.each(r.from, r.to, visit); err != nil {
				return err
			}
		}
		return nil
	}
	var functions extent
	err := n.spend(&n.symbolTime, func() error {
		return s.table.each(0, s.table.count, func(entry int, fn function) {
			functions.add(fn)
			visit(entry, fn)
		})
	})
	if err != nil || indexed {
		return err
	}
	if s.table.count > hugeTable && n.get(s.keyOf("searched")) == nil {
		n.cache.Put(n.tenant, s.keyOf("searched"), searchedOnce{})
	} else if n.mayIndex(s, functions) {
		s.toIndex = &functions
		n.deferred = true
	}
	return nil
}

func (n *naming) mayIndex(s *search, functions extent) bool {
	// Many huge tables need an index at once when the agent starts, so those are spread over intervals.
	if s.table.count > hugeTable && n.lineTime.Cores > 0 && n.indexTime.Load() <= 0 {
		return false
	}
	// An index that displaced another would be displaced in turn, and building both costs more than passes do.
	return functions.indexBytes() <= n.cache.Room(n.tenant)
}

// buildIndexes may fail quietly, since another pass can stand in for an index.
func (n *naming) buildIndexes() {
	for _, s := range n.native.sources {
		if s.toIndex == nil || !n.mayIndex(s, *s.toIndex) {
			continue
		}
		// Passes give names, so their allowance is the last to pay for an index.
		allowance := &n.lineTime
		if allowance.Exhausted(n.tenant) {
			allowance = &n.symbolTime
		}
		var index *symbolIndex
		before := n.borrowed
		err := n.spend(allowance, func() (err error) {
			index, err = buildIndex(s.table, *s.toIndex)
			return err
		})
		n.indexTime.Add(int64(before - n.borrowed))
		if err == nil && s.owner.Verify() == nil {
			n.putIndex(s.keyOf("index"), index)
		}
	}
}
