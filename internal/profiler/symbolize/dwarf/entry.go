package dwarf

import (
	"cmp"
	"slices"
)

const (
	tagInlinedSubroutine = 0x1d
	tagSubprogram        = 0x2e

	// maxAttributes limits the work for one entry, whose attributes may take no bytes.
	maxAttributes = 128
)

// slot is where an entry keeps an attribute.
type slot uint8

const (
	ignored slot = iota
	atName
	atLinkageName
	atOrigin
	atLowPC
	atHighPC
	atRanges
	atCallFile
	atCallLine
	atLines
	atDirectory
	atStrOffsetsBase
	atAddrBase
	atRngListsBase
	slotCount
)

var slots = [...]slot{
	0x03: atName, 0x10: atLines, 0x11: atLowPC, 0x12: atHighPC, 0x1b: atDirectory,
	0x31: atOrigin, 0x47: atOrigin, // an abstract origin or a specification
	0x55: atRanges, 0x58: atCallFile, 0x59: atCallLine, 0x6e: atLinkageName,
	0x72: atStrOffsetsBase, 0x73: atAddrBase, 0x74: atRngListsBase,
}

func slotOf(attribute uint64) slot {
	const mipsLinkageName = 0x2007
	if attribute < uint64(len(slots)) {
		return slots[attribute]
	} else if attribute == mipsLinkageName {
		return atLinkageName
	}
	return ignored
}

// entry is a debugging information entry. Its tag is zero at the end of a list of children.
type entry struct {
	tag      uint16
	children bool
	values   [slotCount]value
}

// abbreviations are the layouts of a unit's entries, in the order of their codes.
type abbreviations struct {
	layouts []layout
	fields  []field
}

type layout struct {
	code     uint64
	from, to uint32
	tag      uint16
	children bool
}

type field struct {
	implicit uint32
	form     uint16
	slot     slot
}

// readAbbreviations reads a table into a's memory. It stops after the given code, unless that is zero.
func (s *source) readAbbreviations(a *abbreviations, offset, last uint64) {
	a.layouts, a.fields = a.layouts[:0], a.fields[:0]
	c := s.cursors[secAbbrev].seek(offset)
	for code := c.uleb(); code != 0 && s.err == nil; code = c.uleb() {
		l := layout{code: code, tag: uint16(c.uleb()), children: c.byte() != 0, from: uint32(len(a.fields))}
		for attribute, form := c.uleb(), c.uleb(); form != 0 && s.err == nil; attribute, form = c.uleb(), c.uleb() {
			f := field{form: uint16(form), slot: slotOf(attribute)}
			if form == formImplicitConst {
				f.implicit = uint32(c.sleb())
			}
			if a.fields = push(s.work, a.fields, f); len(a.fields)-int(l.from) > maxAttributes {
				s.malformed("an abbreviation at %#x has over %d attributes", c.at, maxAttributes)
			}
		}
		l.to = uint32(len(a.fields))
		a.layouts = push(s.work, a.layouts, l)
		if code == last {
			break
		}
	}
	slices.SortFunc(a.layouts, func(a, b layout) int { return cmp.Compare(a.code, b.code) })
}

func (a *abbreviations) find(code uint64) *layout {
	if code-1 < uint64(len(a.layouts)) && a.layouts[code-1].code == code {
		return &a.layouts[code-1]
	}
	if i, ok := slices.BinarySearchFunc(a.layouts, code, func(l layout, code uint64) int { return cmp.Compare(l.code, code) }); ok {
		return &a.layouts[i]
	}
	return nil
}

// readEntry reads the entry at the cursor of .debug_info.
func (s *source) readEntry(h *header, e *entry) {
	c := &s.cursors[secInfo]
	code := c.uleb()
	if code == 0 {
		e.tag, e.children = 0, false
		return
	}
	l := h.find(code)
	if *e = (entry{}); l == nil {
		s.malformed("the entry before %#x has the unknown abbreviation %d", c.at, code)
		return
	}
	e.tag, e.children = l.tag, l.children
	for _, f := range h.fields[l.from:l.to] {
		if f.form == formImplicitConst {
			e.values[f.slot] = value{class: constant, n: uint64(f.implicit)}
		} else {
			e.values[f.slot] = c.value(uint64(f.form), h.encoding, h.offset)
		}
	}
}

// header is what it takes to read any entry of a unit.
type header struct {
	encoding
	abbreviations
	offset, firstEntry, end uint64
	root                    entry
}

// The kinds of unit that have more in their headers.
const (
	unitType     = 2
	unitSkeleton = 4
)

// readHeader reads a unit up to the end of its root entry, into h's memory.
func (s *source) readHeader(h *header, offset uint64, rootOnly bool) {
	c := s.cursors[secInfo].seek(offset)
	h.offset = offset
	h.end, h.offsetSize = c.length()
	var table uint64
	if h.version = uint16(c.uint(2)); h.version < 5 {
		table, h.addressSize = c.uint(h.offsetSize), c.byte()
	} else {
		kind := c.byte()
		h.addressSize, table = c.byte(), c.uint(h.offsetSize)
		switch kind {
		case unitType:
			c.skip(8 + uint64(h.offsetSize))
		case unitSkeleton:
			c.skip(8)
		}
	}
	if h.version < 2 || h.version > 5 || h.addressSize != 4 && h.addressSize != 8 {
		s.malformed("the unit at %#x has version %d and addresses of %d bytes", offset, h.version, h.addressSize)
		return
	}
	h.firstEntry = c.at
	var last uint64
	if rootOnly {
		last = c.uleb()
	}
	s.readAbbreviations(&h.abbreviations, table, last)
	c.seek(h.firstEntry)
	h.root = entry{}
	s.readEntry(h, &h.root)
}
