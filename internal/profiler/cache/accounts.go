package cache

import (
	"container/list"
	"slices"
	"time"
)

// entry exists for as long as it has a hold.
type entry struct {
	key   Key
	value Sized
	bytes int
	index bool
	holds []*hold
}

type holdKey struct {
	tenant uint64
	key    Key
}

// hold is one tenant's use of one entry.
type hold struct {
	entry   *entry
	account *account
	// share is the bytes that the account is charged.
	share int
	used  time.Time
	place *list.Element
}

// account is what one tenant holds. It exists for as long as it has a hold.
type account struct {
	tenant uint64
	bytes  int
	// These list holds, the most recently used first.
	indexes, others list.List
}

func (a *account) count() int { return a.indexes.Len() + a.others.Len() }

func (h *hold) queue() *list.List {
	if h.entry.index {
		return &h.account.indexes
	}
	return &h.account.others
}

func (h *hold) touch(now time.Time) {
	h.used = now
	h.queue().MoveToFront(h.place)
}

// splitCost charges each holder an equal share.
func (e *entry) splitCost() {
	for _, h := range e.holds {
		share := e.bytes / len(e.holds)
		h.account.bytes += share - h.share
		h.share = share
	}
}

func (c *Cache) addHold(tenant uint64, e *entry, now time.Time) *hold {
	a := c.accounts[tenant]
	if a == nil {
		a = &account{tenant: tenant}
		c.accounts[tenant] = a
	}
	h := &hold{entry: e, account: a, used: now}
	h.place = h.queue().PushFront(h)
	c.holds[holdKey{tenant, e.key}] = h
	e.holds = append(e.holds, h)
	e.splitCost()
	return h
}

// release ends a hold, and reports whether the entry went with it.
func (c *Cache) release(h *hold) bool {
	a, e := h.account, h.entry
	delete(c.holds, holdKey{a.tenant, e.key})
	h.queue().Remove(h.place)
	a.bytes -= h.share
	if a.count() == 0 {
		delete(c.accounts, a.tenant)
	}
	e.holds = slices.DeleteFunc(e.holds, func(other *hold) bool { return other == h })
	if len(e.holds) > 0 {
		e.splitCost()
		return false
	}
	delete(c.entries, e.key)
	c.bytes -= e.bytes
	return true
}

func (c *Cache) delete(key Key) {
	for e := c.entries[key]; e != nil && len(e.holds) > 0; {
		c.release(e.holds[0])
	}
}

// makeRoom restores the limits after an account has grown.
func (c *Cache) makeRoom(grown *account) {
	for grown.bytes > c.TenantLimit() {
		c.evictFrom(grown)
	}
	for c.bytes > c.limits.Bytes {
		c.evictFrom(c.largest(grown, func(a *account) int { return a.bytes }))
	}
	for len(c.holds) > max(c.limits.Entries, 1) {
		c.evictFrom(c.largest(grown, (*account).count))
	}
}

// largest settles a tie against the account that has grown.
func (c *Cache) largest(grown *account, size func(*account) int) *account {
	largest := grown
	for _, a := range c.accounts {
		if largest.count() == 0 || size(a) > size(largest) {
			largest = a
		}
	}
	return largest
}

func (c *Cache) evictFrom(a *account) {
	oldest := a.indexes.Back()
	if oldest == nil {
		oldest = a.others.Back()
	}
	h := oldest.Value.(*hold)
	if c.release(h) {
		c.evictions[h.entry.key.Part]++
	}
}
