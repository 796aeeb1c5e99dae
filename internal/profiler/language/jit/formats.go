//go:build linux && (amd64 || arm64)

package jit

import (
	"bytes"
	"encoding/binary"
	"strconv"
)

// maxCode is larger than any one piece of generated code.
const maxCode = 1 << 30

// take parses what was read, as far as its entries are whole, and moves the cursor past them.
// It returns how many entries it dropped, and whether the file turned out to be beyond reading.
func (f *names) take(got chunk, limit int) (dropped uint64, damaged bool) {
	keep := func(e entry) {
		f.code.add(e)
		if f.code.bytes > limit {
			dropped += f.code.dropOld()
		}
	}
	add := func(start, size uint64, name []byte) {
		if size == 0 {
			return
		} else if size > maxCode || start+size < start || len(name) == 0 {
			dropped++
			return
		}
		keep(entry{start: start, end: start + size, function: f.engine.function(name)})
	}
	var used int64
	if f.file.isDump {
		used, damaged = parseDump(got.data, f.file.offset == 0, add, func(from, to uint64) {
			if e := f.code.find(from); e != nil && to+e.end-e.start > to {
				keep(entry{start: to, end: to + e.end - e.start, function: e.function})
			}
		})
	} else {
		var malformed uint64
		used, malformed = parseMap(got.data, got.cut, add)
		dropped += malformed
	}
	f.file.advance(got.data, used)
	if damaged {
		f.file.unreadable, f.code = true, index{}
	}
	return dropped, damaged
}

// parseMap reads lines of an address and a size in hexadecimal, and a name. It leaves a last line that is still being written.
func parseMap(data []byte, startsMidLine bool, add func(start, size uint64, name []byte)) (used int64, malformed uint64) {
	whole := data[:bytes.LastIndexByte(data, '\n')+1]
	for line := range bytes.Lines(whole) {
		line = bytes.TrimSpace(line)
		if startsMidLine || len(line) == 0 {
			startsMidLine = false
			continue
		}
		start, rest, hasStart := hexField(line)
		if size, name, hasSize := hexField(rest); hasStart && hasSize {
			add(start, size, name)
		} else {
			malformed++
		}
	}
	return int64(len(whole)), malformed
}

func hexField(line []byte) (number uint64, rest []byte, ok bool) {
	field, rest, _ := bytes.Cut(line, []byte{' '})
	number, err := strconv.ParseUint(string(bytes.TrimPrefix(field, []byte("0x"))), 16, 64)
	return number, bytes.TrimLeft(rest, " "), err == nil
}

// The parts of jitdump, as tools/perf/Documentation/jitdump-specification.txt in Linux has them.
const (
	dumpMagic, dumpHeader = 0x4a695444, 40
	recordHeader          = 16
	codeLoad, codeMove    = 0, 1
	loadFields            = 56
	moveFields            = 64
)

// parseDump reads records. It needs none of their code, so used can lie beyond the data.
func parseDump(data []byte, atStart bool, add func(start, size uint64, name []byte), move func(from, to uint64)) (used int64, damaged bool) {
	word := binary.LittleEndian.Uint64
	if atStart && len(data) < dumpHeader {
		return 0, false
	} else if atStart {
		used = int64(binary.LittleEndian.Uint32(data[8:]))
		if binary.LittleEndian.Uint32(data) != dumpMagic || used < dumpHeader {
			return 0, true
		}
	}
	for used+recordHeader <= int64(len(data)) {
		record := data[used:]
		kind, size := binary.LittleEndian.Uint32(record), int64(binary.LittleEndian.Uint32(record[4:]))
		if size < recordHeader || kind == codeLoad && size <= loadFields || kind == codeMove && size < moveFields {
			return used, true
		}
		if int64(len(record)) < min(size, loadFields+maxName) {
			break
		}
		switch kind {
		case codeLoad:
			name, _, _ := bytes.Cut(record[loadFields:min(size, loadFields+maxName)], []byte{0})
			add(word(record[32:]), word(record[40:]), name)
		case codeMove:
			move(word(record[32:]), word(record[40:]))
		}
		used += size
	}
	return used, false
}
