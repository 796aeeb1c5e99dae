package dwarf

import (
	"cmp"
	"slices"
	"sort"
	"unsafe"
)

// none is the index of no scope.
const none = -1

// Unit is one compilation unit's functions and lines. It does not change.
type Unit struct {
	header
	lineTable
	scopes []scope
	// pieces divide the code by its innermost scope.
	pieces []piece
}

// scope is a function, or a call that was inlined into its parent.
type scope struct {
	entry              uint64
	parent             int32
	callFile, callLine uint32
}

// piece reaches to the start of the next.
type piece struct {
	start uint64
	scope int32
}

// Bytes is the memory that the unit holds.
func (u *Unit) Bytes() int {
	return int(unsafe.Sizeof(*u)) + bytesOf(u.layouts) + bytesOf(u.fields) + bytesOf(u.scopes) + bytesOf(u.pieces) +
		bytesOf(u.directories) + bytesOf(u.files) + bytesOf(u.rows) + bytesOf(u.sequences)
}

// ReadUnit reads a unit by the number that UnitAt gave.
func (r *Reader) ReadUnit(number int, reserve Reserve) (*Unit, error) {
	r.start(reserve)
	s, u := r.main, &Unit{}
	s.readHeader(&u.header, s.units[number], false)
	u.pieces = r.divide(s.readScopes(u))
	if lines := u.root.values[atLines]; lines.class != absent && r.err == nil {
		s.readLines(u, lines.n)
	}
	if r.err != nil {
		return nil, r.err
	}
	// Hundreds of units may be cached, so none keeps room to grow.
	u.layouts, u.fields, u.scopes, u.pieces = slices.Clone(u.layouts), slices.Clone(u.fields), slices.Clone(u.scopes), slices.Clone(u.pieces)
	u.files, u.rows = slices.Clone(u.files), slices.Clone(u.rows)
	return u, nil
}

// readScopes reads the entries after a unit's root.
func (s *source) readScopes(u *Unit) (spans []span) {
	var e entry
	// around holds, for each entry whose children are being read, the scope that they are in.
	around := []int32{none}
	for c := &s.cursors[secInfo]; c.before(u.end) && len(around) > 0; {
		offset, current := c.at, around[len(around)-1]
		switch s.readEntry(&u.header, &e); e.tag {
		case 0:
			around = around[:len(around)-1]
		case tagSubprogram, tagInlinedSubroutine:
			if e.tag == tagSubprogram {
				current = none
			}
			before := len(spans)
			spans = s.appendSpans(spans, &u.header, &e, int32(len(u.scopes)))
			// A call with no code of its own may yet have children with some.
			if len(spans) > before || current != none {
				u.scopes = push(s.work, u.scopes, scope{offset, current, uint32(e.values[atCallFile].n), uint32(e.values[atCallLine].n)})
				current = int32(len(u.scopes) - 1)
			}
		}
		if e.children {
			around = push(s.work, around, current)
		}
	}
	return spans
}

// divide gives each address to the last scope that covers it, as children come after their parents.
func (w *work) divide(spans []span) (pieces []piece) {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.low, b.low), cmp.Compare(a.owner, b.owner)) })
	// open is in the order of its owners. Only its last is sure not to have ended.
	var open []span
	for step := 0; (len(spans) > 0 || len(open) > 0) && (step%1024 != 0 || w.inTime()); step++ {
		var at uint64
		if len(open) == 0 || len(spans) > 0 && spans[0].low < open[len(open)-1].high {
			next := spans[0]
			at, spans = next.low, spans[1:]
			open = push(w, open, next)
			for i := len(open) - 1; i > 0 && open[i-1].owner > open[i].owner; i-- {
				open[i-1], open[i] = open[i], open[i-1]
			}
		} else {
			at = open[len(open)-1].high
		}
		for len(open) > 0 && open[len(open)-1].high <= at {
			open = open[:len(open)-1]
		}
		p := piece{at, none}
		if len(open) > 0 {
			p.scope = open[len(open)-1].owner
		}
		if n := len(pieces); n > 0 && pieces[n-1].start == at {
			pieces[n-1] = p
		} else if n == 0 || pieces[n-1].scope != p.scope {
			pieces = push(w, pieces, p)
		}
	}
	return pieces
}

func (u *Unit) scopeAt(address uint64) int32 {
	after := sort.Search(len(u.pieces), func(i int) bool { return u.pieces[i].start > address })
	if after == 0 {
		return none
	}
	return u.pieces[after-1].scope
}
