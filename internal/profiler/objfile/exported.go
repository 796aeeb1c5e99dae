package objfile

import (
	"encoding/binary"
	"errors"
)

// Symbol is a range of virtual addresses.
type Symbol struct{ Address, Size uint64 }

// maxChain is more names than share a bucket in any linker's table.
const maxChain = 256

// Exported finds a symbol that the file defines for others to link to, through its hash table, in a few reads.
// The Symbol is zero if there is none.
func (e *ELF) Exported(name string) (Symbol, error) {
	symbols, names := e.Section(".dynsym"), e.Section(".dynstr")
	if symbols == nil || names == nil {
		return Symbol{}, nil
	}
	var failure error
	word := func(offset uint64) uint64 {
		data, err := e.Bytes(offset, 4, 4)
		failure = errors.Join(failure, err)
		if err != nil {
			return 0
		}
		return uint64(binary.LittleEndian.Uint32(data))
	}
	var candidates []uint64
	if table := e.Section(".gnu.hash"); table != nil {
		candidates = gnuCandidates(name, table.Offset, uint64(e.WordSize), word)
	} else if table = e.Section(".hash"); table != nil {
		candidates = sysvCandidates(name, table.Offset, word)
	}
	size := uint64(8 + 2*e.WordSize)
	for _, index := range candidates {
		entry, err := e.Bytes(symbols.Offset+index*size, size, size)
		if err != nil {
			return Symbol{}, err
		}
		f := e.Fields(entry)
		var symbol Symbol
		var section uint64
		nameAt := f.Uint(4)
		if e.WordSize == 8 {
			section, symbol = f.Uint(4)>>16, Symbol{f.Word(), f.Word()}
		} else {
			symbol, section = Symbol{f.Word(), f.Word()}, f.Uint(4)>>16
		}
		if found, err := e.String(names.Offset+nameAt, names.Offset+names.Size); err != nil {
			return Symbol{}, err
		} else if found == name && section != 0 {
			return symbol, nil
		}
	}
	return Symbol{}, failure
}

func gnuCandidates(name string, table, wordSize uint64, word func(uint64) uint64) (indices []uint64) {
	hash := uint32(5381)
	for _, c := range []byte(name) {
		hash = hash*33 + uint32(c)
	}
	count, first, buckets := word(table), word(table+4), table+16+word(table+8)*wordSize
	if count == 0 {
		return nil
	}
	start := word(buckets + 4*(uint64(hash)%count))
	for index := start; start != 0 && index >= first && index < start+maxChain; index++ {
		// A link is its name's hash, with the lowest bit set on the last.
		link := word(buckets + 4*(count+index-first))
		if link|1 == uint64(hash|1) {
			indices = append(indices, index)
		}
		if link&1 != 0 || link == 0 {
			break
		}
	}
	return indices
}

func sysvCandidates(name string, table uint64, word func(uint64) uint64) (indices []uint64) {
	var hash uint32
	for _, c := range []byte(name) {
		hash = hash<<4 + uint32(c)
		hash = (hash ^ hash>>24&0xf0) & 0x0fffffff
	}
	count := word(table)
	if count == 0 {
		return nil
	}
	for index := word(table + 8 + 4*(uint64(hash)%count)); index != 0 && len(indices) < maxChain; index = word(table + 8 + 4*(count+index)) {
		indices = append(indices, index)
	}
	return indices
}
