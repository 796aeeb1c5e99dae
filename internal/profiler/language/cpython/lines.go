//go:build linux && (amd64 || arm64)

package cpython

// maxCodeBytes is more than any function has. A frame whose instruction is further from its code is torn.
const maxCodeBytes = 16 << 20

// offset is that of a frame's instruction in its bytecode. It is negative before the first.
func (l *layout) offset(frame *kernelFrame) int64 {
	switch l[minorVersion] {
	case 9:
		return int64(int32(frame.Instruction))
	case 10:
		return 2 * int64(int32(frame.Instruction))
	}
	return int64(frame.Instruction - l.at(codeInstructions, frame.Code))
}

func (l *layout) isInside(frame *kernelFrame) bool {
	offset := l.offset(frame)
	return offset >= -2 && offset < maxCodeBytes
}

// scanBudget is the bytes of line tables that one sample may have searched.
const scanBudget = 256 << 10

// line returns zero for an instruction that has none, and once the budget is spent.
func (l *layout) line(f *function, frame *kernelFrame, budget *int) uint64 {
	offset, line := l.offset(frame), f.StartLine
	if f.lastLine != 0 && f.lastOffset == offset {
		return f.lastLine
	}
	switch *budget -= len(f.lines); {
	case offset < 0:
	case f.lines == nil || *budget < 0:
		return 0
	case l[minorVersion] == 9:
		line = lineInSteps(f.lines, line, offset)
	case l[minorVersion] == 10:
		line = lineInRanges(f.lines, line, offset)
	default:
		line = lineInLocations(f.lines, line, offset)
	}
	f.lastOffset, f.lastLine = offset, uint64(uint32(max(line, 0)))
	return f.lastLine
}

// lineInSteps reads co_lnotab: pairs of the bytes until a change of line, and that change.
func lineInSteps(table []byte, line, offset int64) int64 {
	for ; len(table) >= 2; table = table[2:] {
		if offset -= int64(table[0]); offset < 0 {
			break
		}
		line += int64(int8(table[1]))
	}
	return line
}

// lineInRanges reads 3.10's table: pairs of a range's bytes, and the change of line at its start.
func lineInRanges(table []byte, line, offset int64) int64 {
	const noLine = -128
	for ; len(table) >= 2; table = table[2:] {
		change := int64(int8(table[1]))
		if offset -= int64(table[0]); offset < 0 && change == noLine {
			return 0
		} else if offset < 0 {
			return line + change
		} else if change != noLine {
			line += change
		}
	}
	return 0
}

// lineInLocations reads the table of 3.11 and later. An entry's first byte alone has its top
// bit set, and holds the entry's form and its number of instructions. Columns are skipped.
func lineInLocations(table []byte, line, offset int64) int64 {
	const oneLine, noColumns, long, noLine = 10, 13, 14, 15
	for i, first := range table {
		if first&0x80 == 0 {
			continue
		}
		form := int64(first >> 3 & 15)
		if form == noColumns || form == long {
			line += signedVarint(table[i+1:])
		} else if form > oneLine && form < noColumns {
			line += form - oneLine
		}
		if offset -= 2 * int64(first&7+1); offset < 0 && form == noLine {
			return 0
		} else if offset < 0 {
			return line
		}
	}
	return 0
}

// signedVarint has six bits in each byte, and its sign in the lowest of all.
func signedVarint(data []byte) int64 {
	var value int64
	for i, b := range data[:min(len(data), 6)] {
		if value |= int64(b&63) << (6 * i); b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
