package scrape

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// freeBody is not counted, so the usual profile is never turned away.
const freeBody = 128 << 10

var errCrowded = fail(Overloaded, "too many large profiles are arriving at once, and this service's took the most room")

// bodies shares out the memory for answers that have yet to be decoded.
type bodies struct {
	mu   sync.Mutex
	room int
	// large holds the claims that take room and can be abandoned: those that are not being decoded.
	large []*claim
}

// claim is one answer's part. The lock of bodies guards all but its first two fields.
type claim struct {
	tenant  *tenant
	abandon func(cause error)

	body      []byte
	bytes     int
	since     time.Time
	abandoned bool
}

// grow takes a body that has become longer, and reports whether it may go on.
func (b *bodies) grow(c *claim, body []byte) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.abandoned {
		return false
	}
	bytes := max(len(body)-freeBody, 0)
	if c.bytes == 0 && bytes > 0 {
		c.since = time.Now()
		b.large = append(b.large, c)
	}
	b.room -= bytes - c.bytes
	c.body, c.bytes = body, bytes
	for b.room < 0 && c.bytes > 0 {
		victim := b.costliest(time.Now())
		b.remove(victim)
		victim.abandoned = true
		victim.abandon(errCrowded)
	}
	return !c.abandoned
}

// costliest returns the costliest claim of the costliest service. The cost is room
// times time, so that neither large answers nor stalled ones starve another service.
func (b *bodies) costliest(now time.Time) *claim {
	cost := func(c *claim) float64 { return float64(c.bytes) * float64(now.Sub(c.since)+1) }
	byTenant := map[*tenant]float64{}
	for _, c := range b.large {
		byTenant[c.tenant] += cost(c)
	}
	return slices.MaxFunc(b.large, func(x, y *claim) int {
		return cmp.Or(cmp.Compare(byTenant[x.tenant], byTenant[y.tenant]), cmp.Compare(cost(x), cost(y)))
	})
}

// take returns a body for decoding, unless it has been abandoned. It keeps its room until it is released.
func (b *bodies) take(c *claim) ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.abandoned {
		return nil, errCrowded
	}
	b.unlist(c)
	return c.body, nil
}

// isWithin reports whether a body has at most so many bytes.
func (b *bodies) isWithin(c *claim, bytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(c.body) <= bytes
}

func (b *bodies) release(c *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.remove(c)
}

func (b *bodies) remove(c *claim) {
	b.unlist(c)
	b.room += c.bytes
	c.body, c.bytes = nil, 0
}

func (b *bodies) unlist(c *claim) {
	b.large = slices.DeleteFunc(b.large, func(other *claim) bool { return other == c })
}
