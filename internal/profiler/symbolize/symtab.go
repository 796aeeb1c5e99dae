package symbolize

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// maxSymbols limits a symbol table's entries of all kinds.
	maxSymbols = 8 << 20
	// maxOverlap is how many symbols before an address are looked at, for aliases and nesting.
	maxOverlap = 16
	// symbolsPerRead is how many entries of a table are read at once.
	symbolsPerRead = 4096
	largestEntry   = 24
)

// symtab is an ELF symbol table, which lies in its file in no useful order.
type symtab struct {
	file           *objfile.ELF
	entries, names objfile.Section
	entrySize      int
	count          int
}

type function struct {
	address    uint64
	size, name uint32
}

// last is the address of the function's last byte.
func (f function) last() uint64 { return f.address + uint64(f.size) - 1 }

// openSymtab returns the full table if there is a sound one, or else the dynamic
// one, which is part of it. It returns nil if there is neither, and reads nothing.
func openSymtab(e *objfile.ELF) (*symtab, error) {
	var firstErr error
	for _, kind := range []elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM} {
		i := slices.IndexFunc(e.Sections, func(s objfile.Section) bool { return s.Type == kind })
		if i < 0 {
			continue
		}
		t, err := newSymtab(e, e.Sections[i])
		if err == nil {
			return t, firstErr
		}
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, firstErr
}

func newSymtab(e *objfile.ELF, entries objfile.Section) (*symtab, error) {
	if int(entries.Link) >= len(e.Sections) {
		return nil, objfile.Malformed("%s links to section %d of %d", entries.Name, entries.Link, len(e.Sections))
	}
	t := &symtab{file: e, entries: entries, names: e.Sections[entries.Link], entrySize: 8 + 2*e.WordSize}
	count := entries.Size / uint64(t.entrySize)
	if !e.Holds(entries.Offset, entries.Size) || !e.Holds(t.names.Offset, t.names.Size) || count > maxSymbols {
		return nil, objfile.Malformed("%s has %d bytes, and %d of names", entries.Name, entries.Size, t.names.Size)
	}
	t.count = int(count)
	return t, nil
}

type symbolBuffer [symbolsPerRead * largestEntry]byte

var symbolBuffers = sync.Pool{New: func() any { return new(symbolBuffer) }}

// each visits the functions among a range of entries.
func (t *symtab) each(from, to int, visit func(entry int, fn function)) error {
	buffer := symbolBuffers.Get().(*symbolBuffer)
	defer symbolBuffers.Put(buffer)
	for entry := from; entry < to; {
		data := buffer[:min(to-entry, symbolsPerRead)*t.entrySize]
		if n, err := t.file.ReadAt(data, int64(t.entries.Offset)+int64(entry*t.entrySize)); n < len(data) {
			return err
		}
		for ; len(data) > 0; data, entry = data[t.entrySize:], entry+1 {
			if fn, ok := parseSymbol(data[:t.entrySize]); ok {
				visit(entry, fn)
			}
		}
	}
	return nil
}

// parseSymbol reads an Elf64_Sym or an Elf32_Sym, and reports whether it is a function.
func parseSymbol(entry []byte) (function, bool) {
	var address, size uint64
	var info byte
	var section uint16
	le := binary.LittleEndian
	if len(entry) == largestEntry {
		info, section, address, size = entry[4], le.Uint16(entry[6:]), le.Uint64(entry[8:]), le.Uint64(entry[16:])
	} else {
		address, size, info, section = uint64(le.Uint32(entry[4:])), uint64(le.Uint32(entry[8:])), entry[12], le.Uint16(entry[14:])
	}
	// Without a size there is no telling a function's code from its neighbour's.
	// An indirect function is left out too: its code only picks the real one.
	ok := elf.ST_TYPE(info) == elf.STT_FUNC && section != uint16(elf.SHN_UNDEF) && size>>32 == 0 && address+size > address
	return function{address: address, size: uint32(size), name: le.Uint32(entry)}, ok
}

// addressSet tells in a few instructions whether a function covers any of a set of addresses.
type addressSet struct {
	sorted    []uint64
	low, high uint64
	// The range is cut into equal cells, and first has the index of the first address in or after each.
	shift uint8
	first []uint32
}

// newAddressSet takes at least one address, in order.
func newAddressSet(sorted []uint64) *addressSet {
	const cellsPerAddress, maxCells = 32, 1 << 15
	s := &addressSet{sorted: sorted, low: sorted[0], high: sorted[len(sorted)-1]}
	s.shift = uint8(bits.Len64((s.high - s.low) / uint64(min(cellsPerAddress*len(sorted), maxCells))))
	s.first = make([]uint32, (s.high-s.low)>>s.shift+1)
	i := 0
	for cell := range s.first {
		for (sorted[i]-s.low)>>s.shift < uint64(cell) {
			i++
		}
		s.first[cell] = uint32(i)
	}
	return s
}

func (s *addressSet) anyIn(fn function) bool {
	if fn.address > s.high {
		return false
	}
	rest := s.sorted[s.first[(max(fn.address, s.low)-s.low)>>s.shift]:]
	if rest[0] > fn.last() {
		return false
	}
	i, _ := slices.BinarySearch(rest, fn.address)
	return rest[i] <= fn.last()
}

// matches are the functions of a table that cover any of the wanted addresses.
type matches struct {
	table     *symtab
	functions []function
}

func (m *matches) sort() {
	slices.SortFunc(m.functions, func(a, b function) int {
		return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(b.size, a.size), cmp.Compare(a.name, b.name))
	})
}

// lookup returns the innermost function around one of the wanted addresses, and
// an address up to which that answer holds. Of aliases it prefers the public name.
func (m *matches) lookup(address uint64) (name string, end uint64, err error) {
	after := sort.Search(len(m.functions), func(i int) bool { return m.functions[i].address > address })
	var found function
	for _, fn := range slices.Backward(m.functions[max(0, after-maxOverlap):after]) {
		if address > fn.last() {
			continue
		}
		if name != "" && (fn.address != found.address || fn.size != found.size) {
			break
		}
		names := m.table.names
		alias, err := m.table.file.String(names.Offset+uint64(fn.name), names.Offset+names.Size)
		if err != nil {
			return "", 0, err
		}
		alias, _, _ = strings.Cut(alias, "@") // a symbol version
		if alias != "" && (name == "" || comparePublic(alias, name) < 0) {
			name, found = alias, fn
		}
	}
	end = found.address + uint64(found.size)
	if after < len(m.functions) {
		end = min(end, m.functions[after].address)
	}
	return name, end, nil
}

func comparePublic(a, b string) int {
	underscores := func(s string) int { return len(s) - len(strings.TrimLeft(s, "_")) }
	return cmp.Or(cmp.Compare(underscores(a), underscores(b)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
