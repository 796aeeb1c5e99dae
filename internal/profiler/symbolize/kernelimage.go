package symbolize

import (
	"bytes"
	"encoding/binary"
	"sort"
)

// functionsPerBlock is how many functions a lookup may have to decode.
const functionsPerBlock = 64

// packedFunctions holds functions that come in the order of their addresses, as
// the kernel image's 100,000 or so do. Each is stored as its difference from
// the one before, which takes half the memory and leaves no garbage.
type packedFunctions struct {
	blocks []packedBlock
	bytes  int

	// open is the block being written, which has count functions. The last one is at address.
	open    []byte
	count   int
	address uint64
	name    []byte
}

// packedBlock has four fields for each function: its distance from the last, the
// length of the prefix that their names share, the length of the rest, and that rest.
type packedBlock struct {
	start uint64
	data  []byte
}

// add reports false for a function that is out of order. Of those at one address it keeps the first.
func (p *packedFunctions) add(address uint64, name []byte) bool {
	if len(p.blocks) > 0 && address <= p.address {
		return address == p.address
	}
	if p.count == 0 {
		p.blocks = append(p.blocks, packedBlock{start: address})
		p.address = address
		p.name = p.name[:0]
	}
	shared := 0
	for shared < min(len(name), len(p.name)) && name[shared] == p.name[shared] {
		shared++
	}
	p.open = binary.AppendUvarint(p.open, address-p.address)
	p.open = binary.AppendUvarint(p.open, uint64(shared))
	p.open = binary.AppendUvarint(p.open, uint64(len(name)-shared))
	p.open = append(p.open, name[shared:]...)
	p.address = address
	p.name = append(p.name[:shared], name[shared:]...)
	p.count++
	if p.count == functionsPerBlock {
		p.flush()
	}
	return true
}

// flush ends the open block. It must be called before the first lookup.
func (p *packedFunctions) flush() {
	const blockBytes = 32
	if p.count == 0 {
		return
	}
	block := &p.blocks[len(p.blocks)-1]
	block.data = bytes.Clone(p.open)
	p.bytes += blockBytes + cap(block.data)
	p.open = p.open[:0]
	p.count = 0
}

// lookup returns the last function at or before an address, or an empty name.
func (p *packedFunctions) lookup(address uint64) (start uint64, name string) {
	after := sort.Search(len(p.blocks), func(i int) bool { return p.blocks[i].start > address })
	if after == 0 {
		return 0, ""
	}
	start, data := p.blocks[after-1].start, p.blocks[after-1].data
	number := func() uint64 {
		value, n := binary.Uvarint(data)
		data = data[n:]
		return value
	}
	text := make([]byte, 0, 128)
	for len(data) > 0 {
		next := start + number()
		if next > address {
			break
		}
		shared := number()
		rest := number()
		start = next
		text = append(text[:shared], data[:rest]...)
		data = data[rest:]
	}
	return start, string(text)
}
