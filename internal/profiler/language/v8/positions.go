//go:build linux && (amd64 || arm64)

package v8

import (
	"encoding/binary"
	"iter"
	"slices"
	"sort"
)

// maxRows bounds the table of one function or one piece of code.
const maxRows = 1 << 15

// position is a character of a script, as V8 packs it.
type position uint64

// isExternal is true of a position in the source of V8 itself.
func (p position) isExternal() bool { return p&1 != 0 }

// character is negative if it is not known.
func (p position) character() int32 { return int32(p>>1&(1<<30-1)) - 1 }

// call is which inlined call it is in, from one, or zero for none.
func (p position) call() uint16 { return uint16(p >> 31) }

// positions decodes a table of them, with the offset from which each holds. A function's entry is at -1.
func (l *layout) positions(table []byte) iter.Seq2[int32, position] {
	return func(yield func(int32, position) bool) {
		offset, at := int32(-1), position(0)
		for {
			step, stepSize := binary.Uvarint(table)
			if stepSize <= 0 {
				return
			}
			move, moveSize := binary.Varint(table[stepSize:])
			if moveSize <= 0 {
				return
			}
			table = table[stepSize+moveSize:]
			// The older form has its one flag as a zigzag integer's sign, which is the lowest bit.
			if l.flaggedPositions {
				step >>= 1
			}
			offset, at = offset+int32(step>>1), at+position(move)
			if !at.isExternal() && !yield(offset, at) {
				return
			}
		}
	}
}

// row holds from an offset in code or bytecode up to the next row's.
type row struct {
	offset int32
	// line is zero if it is not known.
	line uint32
	call uint16
}

const rowBytes = 12

type rows []row

// add reports false once the table is too long. A later row for the same offset replaces the earlier.
func (t *rows) add(r row) bool {
	if n := len(*t); n == 0 || (*t)[n-1].line != r.line || (*t)[n-1].call != r.call {
		*t = append(*t, r)
	}
	return len(*t) <= maxRows
}

func (t rows) at(offset int32) row {
	i := sort.Search(len(t), func(i int) bool { return t[i].offset > offset })
	if i == 0 {
		return row{}
	}
	return t[i-1]
}

// bytecodeRows returns the lines of a function's bytecode.
func (l *layout) bytecodeRows(table []byte, s *script) (found rows) {
	for offset, p := range l.positions(table) {
		if !found.add(row{offset: offset, line: s.line(p.character())}) {
			return nil
		}
	}
	return slices.Clone(found)
}

// baselineRows returns the lines of baseline code. Its table has the size of the prologue's code, and then of each bytecode's.
func baselineRows(table, bytecodes, sizes []byte, lines rows) (found rows) {
	count := len(sizes) / operandScales
	var pc uint64
	for at := -1; at < len(bytecodes); {
		size, used := binary.Uvarint(table)
		if used <= 0 || !found.add(row{offset: int32(pc), line: lines.at(int32(at)).line}) {
			return nil
		}
		table, pc = table[used:], pc+size
		if at < 0 {
			at++
			continue
		}
		// The first four bytecodes double or quadruple the next one's operands, with and without a breakpoint.
		scale := 0
		if bytecodes[at] < 4 && at+1 < len(bytecodes) {
			scale = 1 + int(bytecodes[at]&1)
			at++
		}
		if int(bytecodes[at]) >= count {
			return nil
		}
		at += max(int(sizes[scale*count+int(bytecodes[at])]), 1)
	}
	// What is left over shows that the sizes were not this build's.
	if len(table) > 0 {
		return nil
	}
	return slices.Clone(found)
}
