package store

import (
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// dictionary gives ids to the strings, mappings, functions, locations and
// series of one segment, and encodes each when it is first seen.
//
// It is only a cache of what the file holds: after forget, an entry is written
// again under a new id, and the file stays valid.
type dictionary struct {
	strings    map[string]uint64
	entries    map[string]uint64 // by table and encoding
	sampleKeys map[uint64]bool
	memory     int // roughly, of the maps

	written, next counts
	pending       []byte // what next has and written has not
	key           []byte
}

type table byte

const (
	mappings table = iota
	functions
	locations
	serieses
	tableCount
)

var tableFields = [tableCount]protowire.Number{profileMapping, profileFunction, profileLocation, profileSeries}

type counts struct {
	strings uint64 // not counting the empty one
	entries [tableCount]uint64
	bytes   int
}

// mapEntryCost is what a map spends on an entry, beyond its key's bytes.
const mapEntryCost = 48

func newDictionary() *dictionary {
	d := &dictionary{}
	d.forget()
	return d
}

func (d *dictionary) forget() {
	d.strings, d.entries, d.sampleKeys = map[string]uint64{}, map[string]uint64{}, map[uint64]bool{}
	d.memory = 0
}

// commit notes that the pending entries are in the file.
func (d *dictionary) commit() {
	d.next.bytes += len(d.pending)
	d.written, d.pending = d.next, reuse(d.pending)
}

// rollBack notes that the pending entries will not be.
func (d *dictionary) rollBack() {
	if len(d.pending) > 0 {
		d.next, d.pending = d.written, nil
		d.forget()
	}
}

func (d *dictionary) text(s string) uint64 {
	if s == "" {
		return 0
	}
	id, ok := d.strings[s]
	if !ok {
		d.next.strings++
		id = d.next.strings
		d.strings[strings.Clone(s)] = id
		d.memory += len(s) + mapEntryCost
		d.pending = putString(d.pending, profileString, s)
	}
	return id
}

// entry returns the id of the entry whose other fields are encoded in body.
func (d *dictionary) entry(t table, body []byte) uint64 {
	d.key = append(append(d.key[:0], byte(t)), body...)
	id, ok := d.entries[string(d.key)]
	if !ok {
		d.next.entries[t]++
		id = d.next.entries[t]
		d.entries[string(d.key)] = id
		d.memory += len(d.key) + mapEntryCost
		d.key = append(putUint(d.key[:0], entryID, id), body...)
		d.pending = putBytes(d.pending, tableFields[t], d.key)
	}
	return id
}

// sampleKey notes that samples have an attribute with this key. A query on any
// other key can pass over a profile by its series alone.
func (d *dictionary) sampleKey(key string) {
	if id := d.text(key); !d.sampleKeys[id] {
		d.sampleKeys[id] = true
		d.memory += mapEntryCost
		d.pending = putUintAlways(d.pending, profileSampleKey, id)
	}
}

// maxKept is the most elements that a buffer keeps between appends.
const maxKept = 256 << 10

// reuse empties a buffer, and lets go of one that a large message has grown.
func reuse[T any](b []T) []T {
	if cap(b) > maxKept {
		return nil
	}
	return b[:0]
}
