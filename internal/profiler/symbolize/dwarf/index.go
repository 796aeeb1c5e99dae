package dwarf

import (
	"cmp"
	"slices"
	"sort"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// maxOverlap is how many ranges before an address are looked at for its unit.
const maxOverlap = 16

// Index says which unit describes an address. It does not change, and holds no open file.
type Index struct {
	sections [sectionCount]section
	// units are offsets in .debug_info.
	units []uint64
	spans []span
	bytes int
}

// Bytes is the memory that the index holds.
func (x *Index) Bytes() int { return x.bytes }

// ReadIndex reads the root entry of each unit. It does not go by
// .debug_aranges, which clang leaves out.
func ReadIndex(e *objfile.ELF, reserve Reserve) (*Index, error) {
	var w work
	w.start(reserve)
	// Packed pages are hardly smaller than what is stored, so this spares inflating in vain.
	var stored uint64
	for id := range sectionCount {
		if s := findSection(e, id); s != nil && s.Compressed() && e.Holds(s.Offset, s.Size) {
			stored += min(s.Size, maxInflated/2)
		}
	}
	w.fail(reserve(int(stored)))

	x, packer := &Index{}, newPacker()
	for id := range sectionCount {
		x.sections[id] = w.loadSection(e, findSection(e, id), packer)
	}
	s := newSource(&w, File{e, x})
	var h header
	for offset := uint64(0); offset < x.sections[secInfo].size && w.err == nil; offset = h.end {
		if s.readHeader(&h, offset, true); w.err == nil {
			x.spans = s.appendSpans(x.spans, &h, &h.root, int32(len(x.units)))
			x.units = push(&w, x.units, offset)
		}
	}
	if w.err != nil {
		return nil, w.err
	}
	// Of units that each have a copy of one function, the linker kept the first's.
	slices.SortFunc(x.spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.low, b.low), cmp.Compare(b.owner, a.owner)) })
	x.bytes = w.bytes
	return x, nil
}

// UnitAt returns the number of the unit that describes an address.
func (x *Index) UnitAt(address uint64) (int, bool) {
	s, ok := spanAt(x.spans, address)
	return int(s.owner), ok
}

func spanAt(spans []span, address uint64) (span, bool) {
	after := sort.Search(len(spans), func(i int) bool { return spans[i].low > address })
	for _, s := range slices.Backward(spans[max(0, after-maxOverlap):after]) {
		if address < s.high {
			return s, true
		}
	}
	return span{}, false
}
