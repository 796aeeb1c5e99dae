package delta

import (
	"cmp"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// layout is where a process has its files, sorted. It includes those that no
// sample is in: the vDSO moves at every start, even of a static program.
type layout []placement

type placement struct{ file, where uint64 }

func comparePlacements(a, b placement) int {
	return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.where, b.where))
}

func isPlacementKey(key string) bool { return key == otlpprofile.KeyPlacement }

// forgetPlacements removes what a scraper added to mappings for the sake of layouts, so that replicas' mappings are equal.
func forgetPlacements(t otlpprofile.Tables) {
	for _, m := range t.MappingTable().All() {
		indices := m.AttributeIndices()
		indices.FromRaw(slices.DeleteFunc(indices.AsRaw(), func(i int32) bool { return isPlacementKey(t.AttributeKey(i)) }))
	}
}

// maxPlacements keeps a layout small beside the counts.
const maxPlacements = 64

// newLayout reads a message's mappings, which must all be those of one resource.
func newLayout(h *hasher) (l layout) {
	for i, m := range h.tables.MappingTable().All() {
		if name := m.FilenameStrindex(); h.tables.Text(name) != "" {
			l = append(l, placement{h.text(name).lo, h.mapping(int32(i)).lo})
		}
	}
	slices.SortFunc(l, comparePlacements)
	if l = slices.Compact(l); len(l) > maxPlacements {
		cut := l[maxPlacements].file
		l = slices.DeleteFunc(l[:maxPlacements], func(p placement) bool { return p.file == cut })
	}
	return slices.Clone(l)
}

// movedIn reports whether a file is in both layouts, but nowhere in the same
// place and build. One that was only loaded or unloaded says nothing.
func (l layout) movedIn(next layout) bool {
	for rest := l; len(rest) > 0; {
		file, stayed := rest[0].file, false
		for ; len(rest) > 0 && rest[0].file == file; rest = rest[1:] {
			stayed = stayed || slices.Contains(next, rest[0])
		}
		if !stayed && slices.ContainsFunc(next, func(p placement) bool { return p.file == file }) {
			return true
		}
	}
	return false
}
