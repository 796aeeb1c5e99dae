package cache

import (
	"maps"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// Part is a value of the attribute "part" of otelcol_perf_memory_used.
type Part string

// The parts of the cache.
const (
	Symbols     Part = "symbols"
	UnwindRules Part = "unwind_rules"
	Languages   Part = "languages"
)

// Key names one kind of knowledge about a file or an owner. Tenants that use the same key share the entry.
type Key struct {
	Part Part
	Kind string
	File objfile.ContentID
	// Owner is a tenant or a process key, for what is not of a file.
	Owner uint64
}

// Sized is a value that knows how much memory it holds.
type Sized interface{ Bytes() int }

// Limits bound a cache.
type Limits struct {
	// Entries counts a shared entry once for each tenant that holds it.
	Entries int
	Bytes   int
	// Idle is how long a tenant holds an entry without using it.
	Idle time.Duration
}

// Within returns the usual limits for a number of bytes.
func Within(bytes int) Limits {
	return Limits{Entries: max(bytes/2048, 8192), Bytes: bytes, Idle: 5 * time.Minute}
}

// Cache is safe for concurrent use. It does not guard its values: one that changes needs a lock of its own.
type Cache struct {
	limits Limits

	mu        sync.Mutex
	entries   map[Key]*entry
	holds     map[holdKey]*hold
	accounts  map[uint64]*account
	bytes     int
	evictions map[Part]uint64
}

// New returns an empty cache.
func New(limits Limits) *Cache {
	return &Cache{
		limits:    limits,
		entries:   map[Key]*entry{},
		holds:     map[holdKey]*hold{},
		accounts:  map[uint64]*account{},
		evictions: zeroForEachPart[uint64](),
	}
}

// Limit is the most that the cache holds, in bytes.
func (c *Cache) Limit() int { return c.limits.Bytes }

// TenantLimit is the most that one tenant holds, in bytes: three quarters of the cache.
func (c *Cache) TenantLimit() int { return c.limits.Bytes - c.limits.Bytes/4 }

// Share is the bytes that a tenant is sure of, since they are an equal part for each tenant that holds anything.
func (c *Cache) Share(tenant uint64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.share(tenant)
}

func (c *Cache) share(tenant uint64) int {
	tenants := len(c.accounts)
	if c.accounts[tenant] == nil {
		tenants++
	}
	return min(c.limits.Bytes/tenants, c.TenantLimit())
}

// Room is the bytes that a tenant can add without losing an entry of its own: what is free, or else the rest of its Share.
func (c *Cache) Room(tenant uint64) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := 0
	if a := c.accounts[tenant]; a != nil {
		held = a.bytes
	}
	free := min(c.limits.Bytes-c.bytes, c.TenantLimit()-held)
	return max(free, c.share(tenant)-held, 0)
}

// Get returns a value, or nil. The tenant holds the entry from now on.
func (c *Cache) Get(tenant uint64, key Key) Sized {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.holds[holdKey{tenant, key}]; h != nil {
		h.touch(now)
		return h.entry.value
	}
	e := c.entries[key]
	if e == nil {
		return nil
	}
	c.makeRoom(c.addHold(tenant, e, now).account)
	return e.value
}

// Put adds or replaces a value, or accounts anew for one that has grown.
// A value over TenantLimit is dropped, and takes no other entry with it.
func (c *Cache) Put(tenant uint64, key Key, value Sized) { c.put(tenant, key, value, false) }

// PutIndex is Put for a value that only serves to work out other entries, such
// as the index of a symbol table. It never displaces the tenant's other kinds
// of entry. A key is always put in the same one of the two ways.
func (c *Cache) PutIndex(tenant uint64, key Key, value Sized) { c.put(tenant, key, value, true) }

func (c *Cache) put(tenant uint64, key Key, value Sized, index bool) {
	bytes := value.Bytes()
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if bytes > c.TenantLimit() {
		c.delete(key)
		c.evictions[key.Part]++
		return
	}
	e := c.entries[key]
	if e == nil {
		e = &entry{key: key, index: index}
		c.entries[key] = e
	}
	c.bytes += bytes - e.bytes
	e.value = value
	e.bytes = bytes
	h := c.holds[holdKey{tenant, key}]
	if h == nil {
		h = c.addHold(tenant, e, now)
	} else {
		h.touch(now)
		e.splitCost()
	}
	c.makeRoom(h.account)
}

// Delete drops an entry for all of its holders.
func (c *Cache) Delete(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.delete(key)
}

// Trim drops the entries that have been idle, and returns the bytes of the rest, for every part.
func (c *Cache) Trim(now time.Time) map[Part]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.holds {
		if now.Sub(h.used) > c.limits.Idle {
			c.release(h)
		}
	}
	used := zeroForEachPart[int]()
	for key, e := range c.entries {
		used[key.Part] += e.bytes
	}
	return used
}

// Evictions returns how many entries of each part have ever been dropped for lack of room.
func (c *Cache) Evictions() map[Part]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.evictions)
}

func zeroForEachPart[T int | uint64]() map[Part]T {
	return map[Part]T{Symbols: 0, UnwindRules: 0, Languages: 0}
}
