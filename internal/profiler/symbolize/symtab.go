package symbolize

import (
	"cmp"
	"debug/elf"
	"math"
	"slices"
	"sort"
	"strings"
	"unsafe"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
)

const (
	// maxSymbols limits a symbol table's entries of all kinds, and maxFunctions those that are indexed.
	maxSymbols   = 8 << 20
	maxFunctions = 2 << 20
	// maxOverlap is how many symbols before an address are looked at, for aliases and nesting.
	maxOverlap = 16
)

// symtab indexes the functions of an ELF symbol table.
type symtab struct {
	functions []function
	names     objfile.Section
}

type function struct {
	address    uint64
	size, name uint32
}

func (t *symtab) bytes() int { return cap(t.functions) * int(unsafe.Sizeof(function{})) }

// readSymtab reads the full table if there is one, or else the dynamic one, which is part of it.
// It leaves out what covered, which may be nil, is true for.
func readSymtab(e *objfile.ELF, covered func(address uint64) bool, reserve dwarf.Reserve) (symtab, error) {
	var firstErr error
	for _, kind := range []elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM} {
		if i := slices.IndexFunc(e.Sections, func(s objfile.Section) bool { return s.Type == kind }); i >= 0 {
			t, err := indexSymbols(e, e.Sections[i], covered, reserve)
			if firstErr = cmp.Or(firstErr, err); err == nil {
				return t, firstErr
			}
		}
	}
	return symtab{}, firstErr
}

func indexSymbols(e *objfile.ELF, table objfile.Section, covered func(uint64) bool, reserve dwarf.Reserve) (symtab, error) {
	if int(table.Link) >= len(e.Sections) {
		return symtab{}, objfile.Malformed("%s links to section %d of %d", table.Name, table.Link, len(e.Sections))
	}
	t := symtab{names: e.Sections[table.Link]}
	entrySize := 8 + 2*e.WordSize
	if !e.Holds(t.names.Offset, t.names.Size) || table.Size/uint64(entrySize) > maxSymbols {
		return symtab{}, objfile.Malformed("%s has %d bytes, and %d of names", table.Name, table.Size, t.names.Size)
	}
	var refused error
	err := e.EachChunk(table.Offset, table.Size, func(_ uint64, chunk []byte) bool {
		for ; len(chunk) >= entrySize; chunk = chunk[entrySize:] {
			if fn, ok := parseSymbol(e.Fields(chunk)); ok && (covered == nil || !covered(fn.address)) {
				t.functions = append(t.functions, fn)
			}
		}
		refused = reserve(t.bytes())
		return len(t.functions) <= maxFunctions && refused == nil
	})
	if err = cmp.Or(err, refused); err != nil {
		return symtab{}, err
	}
	if len(t.functions) > maxFunctions {
		return symtab{}, objfile.Malformed("%s has more than %d functions", table.Name, maxFunctions)
	}
	slices.SortFunc(t.functions, func(a, b function) int {
		return cmp.Or(cmp.Compare(a.address, b.address), cmp.Compare(b.size, a.size), cmp.Compare(a.name, b.name))
	})
	t.functions = slices.Clone(t.functions)
	return t, nil
}

func parseSymbol(f objfile.Fields) (function, bool) {
	var address, size, info, section uint64
	name := f.Uint(4)
	if f.WordSize == 4 {
		address, size = f.Word(), f.Word()
	}
	info, _, section = f.Uint(1), f.Uint(1), f.Uint(2)
	if f.WordSize == 8 {
		address, size = f.Word(), f.Word()
	}
	// Without a size there is no telling a function's code from its neighbour's.
	// An indirect function is left out too: its code only picks the real one.
	ok := elf.ST_TYPE(uint8(info)) == elf.STT_FUNC && section != uint64(elf.SHN_UNDEF) && size != 0 && size <= math.MaxUint32
	return function{address: address, size: uint32(size), name: uint32(name)}, ok
}

// lookup returns the innermost function around an address, and an address up
// to which that answer holds. Of aliases it prefers the public name.
func (t *symtab) lookup(e *objfile.ELF, address uint64) (name string, end uint64, err error) {
	after := sort.Search(len(t.functions), func(i int) bool { return t.functions[i].address > address })
	var found function
	for _, fn := range slices.Backward(t.functions[max(0, after-maxOverlap):after]) {
		if address-fn.address >= uint64(fn.size) {
			continue
		}
		if name != "" && (fn.address != found.address || fn.size != found.size) {
			break
		}
		alias, err := e.String(t.names.Offset+uint64(fn.name), t.names.Offset+t.names.Size)
		if err != nil {
			return "", 0, err
		}
		alias, _, _ = strings.Cut(alias, "@") // a symbol version
		if alias != "" && (name == "" || comparePublic(alias, name) < 0) {
			name, found = alias, fn
		}
	}
	end = found.address + uint64(found.size)
	if after < len(t.functions) {
		end = min(end, t.functions[after].address)
	}
	return name, end, nil
}

func comparePublic(a, b string) int {
	underscores := func(s string) int { return len(s) - len(strings.TrimLeft(s, "_")) }
	return cmp.Or(cmp.Compare(underscores(a), underscores(b)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
