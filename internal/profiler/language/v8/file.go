//go:build linux && (amd64 || arm64)

package v8

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// V8's builtins take over a megabyte, and no native function comes near half of that.
	leastBuiltins = 512 << 10
	// maxTable bounds each table of the file that is read through.
	maxTable = 32 << 20

	bytecodeSizesSymbol = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"
	// Each bytecode has a size for each scale of its operands.
	operandScales = 3
)

// span is a range of a file's addresses.
type span struct{ start, size uint64 }

func (s span) holds(address uint64) bool { return address-s.start < s.size }

// findBuiltins returns where the file has the code that V8 generated when it was built, or nothing.
// Stripping takes its symbols, but it is the one long stretch of code that has no unwind rules.
func findBuiltins(file *objfile.File) (span, error) {
	// The usual header has a version, three encodings, a pointer and a count. Each entry has a function's start and its record.
	const usualEncodings, headerSize, entrySize = "\x01\x1b\x03\x3b", 12, 8
	index := file.Segment(elf.PT_GNU_EH_FRAME)
	if index == nil || index.Size < headerSize || index.Size > maxTable {
		return span{}, nil
	}
	header, err := file.Bytes(index.Offset, headerSize, headerSize)
	if err != nil || !bytes.HasPrefix(header, []byte(usualEncodings)) {
		return span{}, err
	}
	type entry struct{ start, record uint64 }
	var last, before entry
	var gap uint64
	size := min(entrySize*uint64(fields(header).uint32(8)), index.Size-headerSize)
	err = eachEntry(file, index.Offset+headerSize, size, entrySize, func(f fields) {
		next := entry{index.Address + uint64(int32(f.uint32(0))), index.Address + uint64(int32(f.uint32(4)))}
		if last.start != 0 && next.start > last.start && next.start-last.start > gap && isOneSegment(file, last.start, next.start) {
			before, gap = last, next.start-last.start
		}
		last = next
	})
	if err != nil || gap < leastBuiltins {
		return span{}, err
	}
	// A record has its length, its common part, and its function's start and size.
	record, err := contents(file, before.record, 16)
	length := uint64(fields(record).uint32(12))
	if err != nil || length+leastBuiltins > gap {
		return span{}, err
	}
	return span{before.start + length, gap - length}, nil
}

func isOneSegment(file *objfile.File, low, high uint64) bool {
	first, found := file.OffsetOf(low)
	return found && file.CodeAt(first) != nil && file.CodeAt(first) == file.CodeAt(first+high-low)
}

// eachEntry reads a table through, a piece at a time.
func eachEntry(file *objfile.File, offset, size, entrySize uint64, visit func(fields)) error {
	buffer := make([]byte, 2048*entrySize)
	for size -= size % entrySize; size > 0; {
		piece := buffer[:min(size, uint64(len(buffer)))]
		if err := file.Fill(piece, offset); err != nil {
			return err
		}
		offset, size = offset+uint64(len(piece)), size-uint64(len(piece))
		for ; len(piece) > 0; piece = piece[entrySize:] {
			visit(piece[:entrySize])
		}
	}
	return nil
}

// findBytecodeSizes returns V8's own table of them, or nil. From Node.js 24 it is not exported, and stripping takes its symbol.
func findBytecodeSizes(file *objfile.File) ([]byte, error) {
	symbol, err := file.Exported(bytecodeSizesSymbol)
	if err == nil && symbol.Address == 0 {
		symbol, err = findLocal(file, bytecodeSizesSymbol, isSizeOfBytecodeSizes)
	}
	if err == nil && symbol.Address == 0 {
		return searchBytecodeSizes(file)
	}
	if err != nil || !isSizeOfBytecodeSizes(symbol.Size) {
		return nil, err
	}
	return contents(file, symbol.Address, symbol.Size)
}

// searchBytecodeSizes knows the table by the start of each scale's row: four prefixes, and breakpoints with up to four operands.
func searchBytecodeSizes(file *objfile.File) ([]byte, error) {
	const piece, longest = 256 << 10, 256 * operandScales
	row := func(scale byte) []byte {
		return []byte{1, 1, 1, 1, 1, 1 + scale, 1 + 2*scale, 1 + 3*scale, 1 + 4*scale}
	}
	section := file.Section(".rodata")
	if section == nil {
		return nil, nil
	}
	buffer := make([]byte, piece+longest)
	for at := uint64(0); at < min(section.Size, 2*maxTable); at += piece {
		data := buffer[:min(section.Size-at, uint64(len(buffer)))]
		if err := file.Fill(data, section.Offset+at); err != nil {
			return nil, err
		}
		start := bytes.Index(data, row(1))
		if start < 0 {
			continue
		}
		table := data[start:min(start+longest, len(data))]
		count := bytes.Index(table, row(2))
		if size := count * operandScales; count > 0 && isSizeOfBytecodeSizes(uint64(size)) && size <= len(table) && bytes.HasPrefix(table[2*count:], row(4)) {
			return bytes.Clone(table[:size]), nil
		}
	}
	return nil, nil
}

func isSizeOfBytecodeSizes(size uint64) bool {
	return size%operandScales == 0 && size >= 180*operandScales && size <= 256*operandScales
}

// findLocal looks in the symbol table for a variable. Its size spares reading most names.
func findLocal(file *objfile.File, name string, hasSize func(uint64) bool) (found objfile.Symbol, failure error) {
	const maxCandidates = 4096
	symbols, names := file.Section(".symtab"), file.Section(".strtab")
	if symbols == nil || names == nil || symbols.Size > maxTable {
		return found, nil
	}
	tried, text := 0, make([]byte, len(name)+1)
	err := eachEntry(file, symbols.Offset, symbols.Size, elf.Sym64Size, func(f fields) {
		at := names.Offset + uint64(f.uint32(0))
		if elf.ST_TYPE(f[4]) != elf.STT_OBJECT || !hasSize(f.word(16)) || found.Address != 0 || tried == maxCandidates || !file.Holds(at, uint64(len(text))) {
			return
		}
		tried++
		if err := file.Fill(text, at); err != nil {
			failure = err
		} else if string(text) == name+"\x00" {
			found = objfile.Symbol{Address: f.word(8), Size: f.word(16)}
		}
	})
	return found, errors.Join(failure, err)
}

// contents returns zeros for what is not in the file, as the loader does.
func contents(file *objfile.File, address, size uint64) ([]byte, error) {
	offset, inFile := file.OffsetOf(address)
	if !inFile {
		return make([]byte, size), nil
	}
	return file.Bytes(offset, size, size)
}

// exportedInteger reports false if the file has no such symbol.
func exportedInteger(file *objfile.File, name string) (int32, bool, error) {
	symbol, err := file.Exported(name)
	if err != nil || symbol.Address == 0 {
		return 0, false, err
	}
	data, err := contents(file, symbol.Address, 4)
	if err != nil {
		return 0, false, err
	}
	return int32(binary.LittleEndian.Uint32(data)), true, nil
}
