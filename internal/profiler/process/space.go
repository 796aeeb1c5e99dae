package process

import (
	"slices"
	"sort"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// longList is the length from which it matters how much of a list of mappings moves.
const longList = 128

// Mapping is a range of executable memory. It never changes once made.
type Mapping struct {
	Start, End, Offset uint64
	// Source has no inode for anonymous memory and the vDSO.
	Source objfile.Source
	// Time is when the mapping was made, or first seen.
	Time uint64
	// Copy is nil unless it may hold a file's text that the process has moved.
	Copy *Copy
}

// Holds reports whether an address is in the mapping.
func (m *Mapping) Holds(address uint64) bool { return m.Start <= address && address < m.End }

// part returns the piece of a mapping that another has left.
func (m Mapping) part(start, end uint64) *Mapping {
	m.Start, m.End, m.Offset = start, end, m.Offset+start-m.Start
	if m.Copy != nil {
		m.Copy = &Copy{Origins: m.Copy.Origins}
	}
	return &m
}

// space is a sorted list of mappings, shared between a process and its forks
// until one of them changes it.
type space struct {
	mappings []*Mapping
	// room is mappings with the free places before it, or nil.
	room  []*Mapping
	users int
	bytes int
	// frozen is set if a view keeps it, so that it too may not change.
	frozen bool
}

// with returns a frozen space that has more mappings.
func (s *space) with(more []*Mapping) *space {
	if len(more) == 0 {
		s.frozen = true
		return s
	}
	sum := &space{mappings: slices.Clone(s.mappings), frozen: true}
	for _, m := range more {
		sum.insert(m)
	}
	return sum
}

func bytesOf(mappings ...*Mapping) (total int) {
	const mappingBytes = 96
	for _, m := range mappings {
		total += mappingBytes + len(m.Source.Path) + m.Copy.bytes()
	}
	return total
}

// firstEndingAfter is the index of the first mapping that ends after an address.
func (s *space) firstEndingAfter(address uint64) int {
	return sort.Search(len(s.mappings), func(i int) bool { return s.mappings[i].End > address })
}

func (s *space) find(address uint64) *Mapping {
	if i := s.firstEndingAfter(address); i < len(s.mappings) && s.mappings[i].Start <= address {
		return s.mappings[i]
	}
	return nil
}

// insert adds a mapping over whatever was in its range. The kernel reports no
// unmapping, so this is also how an old mapping goes.
func (s *space) insert(m *Mapping) {
	from := s.firstEndingAfter(m.Start)
	to := from
	for to < len(s.mappings) && s.mappings[to].Start < m.End {
		to++
	}
	pieces := make([]*Mapping, 0, 3)
	if from < to && s.mappings[from].Start < m.Start {
		pieces = append(pieces, s.mappings[from].part(s.mappings[from].Start, m.Start))
	}
	pieces = append(pieces, m)
	if from < to && s.mappings[to-1].End > m.End {
		pieces = append(pieces, s.mappings[to-1].part(m.End, s.mappings[to-1].End))
	}
	s.bytes += bytesOf(pieces...) - bytesOf(s.mappings[from:to]...)
	switch {
	case from == to && from < len(s.mappings)/2-longList:
		s.insertNearStart(from, m)
	case len(pieces) == to-from:
		copy(s.mappings[from:], pieces)
	default:
		s.mappings, s.room = slices.Replace(s.mappings, from, to, pieces...), nil
	}
}

// insertNearStart moves the shorter side. The kernel maps downwards, so the other would move for every mapping.
func (s *space) insertNearStart(at int, m *Mapping) {
	if len(s.room) <= len(s.mappings) {
		s.room = append(make([]*Mapping, len(s.mappings)/4, len(s.mappings)/4+len(s.mappings)), s.mappings...)
	}
	s.mappings = s.room[len(s.room)-len(s.mappings)-1:]
	copy(s.mappings[:at], s.mappings[1:])
	s.mappings[at] = m
}

func (s *space) remove(start uint64) {
	if i := s.firstEndingAfter(start); i < len(s.mappings) && s.mappings[i].Start == start {
		s.bytes -= bytesOf(s.mappings[i])
		s.mappings, s.room = slices.Delete(s.mappings, i, i+1), nil
	}
}
