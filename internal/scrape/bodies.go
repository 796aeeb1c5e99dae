package scrape

import (
	"slices"
	"sync"
)

// freeBody is not counted, so the usual profile is never turned away.
const freeBody = 128 << 10

var errCrowded = fail(Overloaded, "too many large profiles are arriving at once")

// bodies shares out the memory for answers that have yet to be decoded.
type bodies struct {
	mu   sync.Mutex
	room int
	// arriving holds the claims of large answers that are not complete, oldest first.
	arriving []*claim
}

// claim is one answer's part.
type claim struct {
	abandon   func(cause error)
	bytes     int
	abandoned bool
}

// grow counts a body's new size, and reports whether it may go on. Room is
// taken from the answers that have been arriving longest, so one that stalls starves no other.
func (b *bodies) grow(c *claim, size int) bool {
	if size <= freeBody {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.abandoned {
		return false
	}
	if c.bytes == 0 {
		b.arriving = append(b.arriving, c)
	}
	b.room, c.bytes = b.room+c.bytes-(size-freeBody), size-freeBody
	for b.room < 0 && !c.abandoned {
		oldest := b.arriving[0]
		b.arriving = slices.Delete(b.arriving, 0, 1)
		b.room, oldest.bytes, oldest.abandoned = b.room+oldest.bytes, 0, true
		oldest.abandon(errCrowded)
	}
	return !c.abandoned
}

// arrived keeps a claim until it is released.
func (b *bodies) arrived(c *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.arriving = slices.DeleteFunc(b.arriving, func(other *claim) bool { return other == c })
}

func (b *bodies) release(a *answer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.room, a.claim.bytes, a.body = b.room+a.claim.bytes, 0, nil
}
