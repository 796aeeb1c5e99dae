package dwarf

import (
	"cmp"
	"math"
	"slices"
	"sort"
)

// lineTable is a unit's files and lines.
type lineTable struct {
	directories, files []pathEntry
	// sequences are runs of rows. The owner of each is the index of its first row.
	sequences []span
	rows      []row
}

type pathEntry struct {
	name      value
	directory uint64
}

// row holds from an offset in its sequence up to the next row.
type row struct {
	sequence   int32
	offset     uint32
	file, line uint32
}

// The opcodes that bear on addresses, files and lines.
const (
	opExtended       = 0
	opCopy           = 1
	opAdvancePC      = 2
	opAdvanceLine    = 3
	opSetFile        = 4
	opConstAddPC     = 8
	opFixedAdvancePC = 9

	opEndSequence = 1
	opSetAddress  = 2
)

// program is how a unit's lines are encoded.
type program struct {
	encoding
	end                   uint64
	instructionSize       uint64
	lineBase              int8
	lineRange, opcodeBase uint8
	operands              [256]uint8
}

func (s *source) readLines(u *Unit, offset uint64) {
	c, p := s.cursors[secLine].seek(offset), program{encoding: u.encoding}
	p.end, p.offsetSize = c.length()
	if p.version = uint16(c.uint(2)); p.version >= 5 {
		c.skip(2) // sizes of an address and of a segment selector
	}
	start := c.uint(p.offsetSize)
	start += c.at
	if p.instructionSize = c.uint(1); p.version >= 4 {
		c.skip(1) // operations in an instruction
	}
	c.skip(1) // whether rows start as statements
	p.lineBase, p.lineRange, p.opcodeBase = int8(c.byte()), c.byte(), c.byte()
	if p.version < 2 || p.version > 5 || p.lineRange == 0 {
		s.malformed("the lines at %#x have version %d and a range of %d", offset, p.version, p.lineRange)
		return
	}
	for op := uint8(1); op < p.opcodeBase; op++ {
		p.operands[op] = c.byte()
	}
	if p.version >= 5 {
		u.directories = c.readPaths(p.encoding)
		u.files = c.readPaths(p.encoding)
	} else {
		u.readOldPaths(c)
	}
	u.run(c.seek(start), &p)
	slices.SortFunc(u.sequences, func(a, b span) int { return cmp.Or(cmp.Compare(a.low, b.low), cmp.Compare(b.owner, a.owner)) })
}

func (c *cursor) readPaths(e encoding) (paths []pathEntry) {
	const contentPath, contentDirectory = 1, 2
	formats := make([]struct{ content, form uint64 }, c.byte())
	for i := range formats {
		formats[i].content, formats[i].form = c.uleb(), c.uleb()
	}
	for left := c.uleb(); left > 0 && c.err == nil; left-- {
		var p pathEntry
		for _, f := range formats {
			switch v := c.value(f.form, e, 0); f.content {
			case contentPath:
				p.name = v
			case contentDirectory:
				p.directory = v.n
			}
		}
		if p.name.class == absent {
			c.malformed("a path before %#x of .debug_line has no name", c.at)
		}
		paths = push(c.work, paths, p)
	}
	return paths
}

// readOldPaths reads the lists that came before DWARF 5, which count from one.
func (u *Unit) readOldPaths(c *cursor) {
	u.directories, u.files = []pathEntry{{name: u.root.values[atDirectory]}}, []pathEntry{{}}
	for at := c.at; c.skipString(); at = c.at {
		u.directories = push(c.work, u.directories, pathEntry{name: value{class: text, section: secLine, n: at}})
	}
	for at := c.at; c.skipString(); at = c.at {
		u.files = push(c.work, u.files, pathEntry{value{class: text, section: secLine, n: at}, c.uleb()})
		c.uleb() // time
		c.uleb() // size
	}
}

func (t *lineTable) run(c *cursor, p *program) {
	var address, start uint64
	file, line, first, started := uint32(1), uint32(1), 0, false
	emit := func() {
		if !started {
			start, started = address, true
		}
		if discarded(start) || address-start > math.MaxUint32 {
			return
		}
		r := row{int32(first), uint32(address - start), file, line}
		switch n := len(t.rows); {
		case n > first && t.rows[n-1].offset == r.offset:
			t.rows[n-1] = r
		case n == first || t.rows[n-1].file != file || t.rows[n-1].line != line:
			t.rows = push(c.work, t.rows, r)
		}
	}
	for c.before(p.end) {
		switch op := c.byte(); {
		case op == opExtended:
			size := c.uleb()
			body := c.at
			switch c.byte() {
			case opEndSequence:
				if len(t.rows) > first {
					t.sequences = push(c.work, t.sequences, span{start, address, int32(first)})
				}
				address, file, line, first, started = 0, 1, 1, len(t.rows), false
			case opSetAddress:
				address = c.uint(p.addressSize)
			}
			c.seek(body).skip(size)
		case op >= p.opcodeBase:
			address += uint64((op-p.opcodeBase)/p.lineRange) * p.instructionSize
			line += uint32(p.lineBase) + uint32((op-p.opcodeBase)%p.lineRange)
			emit()
		case op == opCopy:
			emit()
		case op == opAdvancePC:
			address += c.uleb() * p.instructionSize
		case op == opAdvanceLine:
			line += uint32(c.sleb())
		case op == opSetFile:
			file = uint32(c.uleb())
		case op == opConstAddPC:
			address += uint64((255-p.opcodeBase)/p.lineRange) * p.instructionSize
		case op == opFixedAdvancePC:
			address += c.uint(2)
		default:
			for range p.operands[op] {
				c.uleb()
			}
		}
	}
}

func (t *lineTable) rowAt(address uint64) (row, bool) {
	s, ok := spanAt(t.sequences, address)
	if !ok {
		return row{}, false
	}
	rows := t.rows[s.owner:]
	after := sort.Search(len(rows), func(i int) bool { return rows[i].sequence != s.owner || uint64(rows[i].offset) > address-s.low })
	return rows[max(after, 1)-1], true
}
