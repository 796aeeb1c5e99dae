package symbolize

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
)

// Limits bound the cache. It holds nothing that cannot be read again, so they change only the cost.
type Limits struct {
	Entries, Bytes int
	// Idle is how long an entry stays without use.
	Idle time.Duration
}

// DefaultLimits hold the indices of about two million functions.
var DefaultLimits = Limits{Entries: 4096, Bytes: 32 << 20, Idle: 5 * time.Minute}

// sized is an index that never changes once built.
type sized interface{ bytes() int }

// cache is locked because a read that was given up on may still add to it.
type cache struct {
	limits Limits

	mu      sync.Mutex
	entries *simplelru.LRU[objfile.ContentID, *entry]
	bytes   int
}

type entry struct {
	index sized
	used  time.Time
}

func newCache(limits Limits) *cache {
	c := &cache{limits: limits}
	// The only error is for a size below one.
	c.entries, _ = simplelru.NewLRU(max(limits.Entries, 1), func(_ objfile.ContentID, e *entry) { c.bytes -= e.index.bytes() })
	return c
}

func (c *cache) get(id objfile.ContentID) sized {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(id)
	if !ok {
		return nil
	}
	e.used = time.Now()
	return e.index
}

func (c *cache) put(id objfile.ContentID, index sized) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(id)
	c.entries.Add(id, &entry{index: index, used: time.Now()})
	for c.bytes += index.bytes(); c.bytes > c.limits.Bytes; {
		c.entries.RemoveOldest()
	}
}

// trim drops idle entries, and returns the size of the rest.
func (c *cache) trim(now time.Time) int {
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
