package scrape

import (
	"hash/maphash"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// highestFixedBase is the highest address at which linkers put a program that is not position-independent.
const highestFixedBase = 0x400000

// placementSeed keeps a placement from being turned back into its address.
var placementSeed = maphash.MakeSeed()

// rebase moves each file to address zero, so that an address is its offset in the file. Replicas
// then have equal frames, and a process's randomised layout stays on the node. Memory with no
// file has no such offset, and a program that is linked to a fixed address needs none.
//
// cumulative_merge sees a restart by where files are, so for it mappings get a placement.
func (m *message) rebase(withPlacements bool) {
	type move struct{ start, limit, base uint64 }
	moves := make([]move, m.tables.MappingTable().Len())
	for i, mapping := range m.tables.MappingTable().All() {
		start, limit, offset := mapping.MemoryStart(), mapping.MemoryLimit(), mapping.FileOffset()
		if mapping.FilenameStrindex() == 0 || limit <= start || start <= offset || start-offset <= highestFixedBase {
			continue
		}
		base := start - offset
		moves[i] = move{start, limit, base}
		mapping.SetMemoryStart(offset)
		mapping.SetMemoryLimit(limit - base)
		if withPlacements {
			placement := maphash.Comparable(placementSeed, base)
			mapping.AttributeIndices().Append(m.dictionary.IntAttribute(otlpprofile.KeyPlacement, int64(placement), ""))
		}
	}
	for _, l := range m.tables.LocationTable().All() {
		if i := l.MappingIndex(); i != 0 && moves[i].start <= l.Address() && l.Address() < moves[i].limit {
			l.SetAddress(l.Address() - moves[i].base)
		}
	}
}
