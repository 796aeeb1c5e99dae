package store

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"math"
)

// pool is a dictionary that holds each entry once.
type pool struct {
	entries
	indexes [tableCount]poolIndex
	// size is the bytes in use.
	size int
}

// poolIndex is an open-addressed table, at less than half the memory of a map.
type poolIndex []poolSlot

type poolSlot struct{ hash, id uint32 }

// poolEntryCost is that of an entry's span and slots.
const poolEntryCost = 24

var poolSeed = maphash.MakeSeed()

// notFound is no entry's id.
const notFound = math.MaxUint32

// intern returns the id of an entry, adding it if need be.
func (p *pool) intern(t table, b []byte) uint64 {
	if len(b) == 0 {
		return 0
	}
	slot := p.slot(t, b)
	if slot.id == 0 {
		slot.id = uint32(p.add(t, b))
		p.size += len(b) + poolEntryCost
		if t == texts {
			p.size += longTextCost(b) / 2
		}
	}
	return uint64(slot.id)
}

// find returns the id of an entry, or notFound.
func (p *pool) find(t table, b []byte) uint64 {
	if len(b) == 0 {
		return 0
	}
	return uint64(cmp.Or(p.slot(t, b).id, notFound))
}

// slot returns the slot of an entry, which lacks only the id if the entry is new.
func (p *pool) slot(t table, b []byte) *poolSlot {
	if 4*len(p.spans[t]) >= 3*len(p.indexes[t]) {
		p.indexes[t] = p.indexes[t].grown()
	}
	index, hash := p.indexes[t], uint32(maphash.Bytes(poolSeed, b))
	for i, mask := hash, uint32(len(index)-1); ; i++ {
		slot := &index[i&mask]
		if slot.id == 0 || slot.hash == hash && bytes.Equal(p.entry(t, uint64(slot.id)), b) {
			slot.hash = hash
			return slot
		}
	}
}

func (x poolIndex) grown() poolIndex {
	out := make(poolIndex, max(16, 2*len(x)))
	mask := uint32(len(out) - 1)
	for _, slot := range x {
		if slot.id != 0 {
			i := slot.hash
			for out[i&mask].id != 0 {
				i++
			}
			out[i&mask] = slot
		}
	}
	return out
}
