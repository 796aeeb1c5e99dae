// Package filecache holds what has been worked out from files, within a limit
// of memory. It holds nothing that cannot be read again, so dropping an
// entry changes only the cost. What is too large ever to fit is left unread.
package filecache

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// Limits bound a cache.
type Limits struct {
	Entries, Bytes int
	// Idle is how long an entry stays without use.
	Idle time.Duration
}

// Within returns the usual limits for a number of bytes.
func Within(bytes int) Limits { return Limits{Entries: 8192, Bytes: bytes, Idle: 5 * time.Minute} }

// Key is one kind of knowledge about one file.
type Key struct {
	File objfile.ContentID
	Kind string
}

// Sized is a value that knows how much memory it holds.
type Sized interface{ Bytes() int }

// Cache drops the least recently used entry first. It is safe for concurrent
// use, since a read that was given up on may still add to it.
type Cache struct {
	limits Limits

	mu      sync.Mutex
	entries *simplelru.LRU[Key, *entry]
	bytes   int
}

type entry struct {
	value Sized
	bytes int
	used  time.Time
}

// New returns an empty cache.
func New(limits Limits) *Cache {
	c := &Cache{limits: limits}
	// The only error is for a size below one.
	c.entries, _ = simplelru.NewLRU(max(limits.Entries, 1), func(_ Key, e *entry) { c.bytes -= e.bytes })
	return c
}

// Limit is the most that the cache holds, in bytes.
func (c *Cache) Limit() int { return c.limits.Bytes }

// Get returns a value, or nil.
func (c *Cache) Get(key Key) Sized {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(key)
	if !ok {
		return nil
	}
	e.used = time.Now()
	return e.value
}

// Put adds a value, or accounts anew for one that has grown. A value larger
// than the whole cache is dropped, and takes no other with it.
func (c *Cache) Put(key Key, value Sized) {
	e := &entry{value: value, bytes: value.Bytes(), used: time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries.Remove(key); e.bytes > c.limits.Bytes {
		return
	}
	c.entries.Add(key, e)
	for c.bytes += e.bytes; c.bytes > c.limits.Bytes; {
		c.entries.RemoveOldest()
	}
}

// Trim drops the entries that have been idle, and returns the size of the rest.
func (c *Cache) Trim(now time.Time) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		_, oldest, ok := c.entries.GetOldest()
		if !ok || now.Sub(oldest.used) <= c.limits.Idle {
			return c.bytes
		}
		c.entries.RemoveOldest()
	}
}
