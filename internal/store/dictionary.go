package store

import (
	"math/rand/v2"

	"github.com/zeebo/xxh3"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

// dictionary gives ids to the strings, mappings, functions, locations and
// series of one segment, and encodes each that its cache does not know.
type dictionary struct {
	cache *idCache
	// seed sets this dictionary's entries apart from the others in the cache.
	seed   uint64
	cached int

	written, next counts
	pending       []byte // what next has and written has not
	scratch       []byte
}

type counts struct {
	strings uint64 // not counting the empty one
	entries [numberedTables]uint64
	bytes   int
}

func newDictionary(cache *idCache) *dictionary {
	return &dictionary{cache: cache, seed: rand.Uint64()}
}

// forget leaves this dictionary's entries in the cache to be pushed out.
func (d *dictionary) forget() {
	d.cache.live -= d.cached
	d.seed, d.cached = rand.Uint64(), 0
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

// key returns the cache key of the entry of t that content identifies.
func (d *dictionary) key(t table, content []byte) digest {
	return inTable(t, xxh3.Hash128Seed(content, d.seed))
}

func inTable(t table, key digest) digest {
	key.Hi += uint64(t)
	return key
}

func (d *dictionary) remember(key digest, id uint64) uint64 {
	d.cache.put(key, id)
	d.cached++
	return id
}

func (d *dictionary) text(s string) uint64 {
	if s == "" {
		return 0
	}
	key := inTable(texts, xxh3.HashString128Seed(s, d.seed))
	if id := d.cache.get(key); id != 0 {
		return id
	}
	d.pending = putString(d.pending, pprofwire.ProfileString, s)
	d.next.strings++
	return d.remember(key, d.next.strings)
}

// add gives the next id to the entry whose other fields are encoded in body.
func (d *dictionary) add(t table, key digest, body []byte) uint64 {
	d.next.entries[t]++
	d.scratch = append(putUint(d.scratch[:0], pprofwire.EntryID, d.next.entries[t]), body...)
	d.pending = putBytes(d.pending, tableFields[t], d.scratch)
	return d.remember(key, d.next.entries[t])
}

// entry returns the id of an entry that is identified by its encoding.
func (d *dictionary) entry(t table, body []byte) uint64 {
	key := d.key(t, body)
	if id := d.cache.get(key); id != 0 {
		return id
	}
	return d.add(t, key, body)
}

// sampleKey notes that samples have an attribute with this key. A query on any
// other key can pass over a profile by its series alone.
func (d *dictionary) sampleKey(name string) {
	if key := inTable(sampleKeys, xxh3.HashString128Seed(name, d.seed)); d.cache.get(key) == 0 {
		id := d.text(name)
		d.pending = putUintAlways(d.pending, profileSampleKey, id)
		d.remember(key, 1)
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
