package scrape

import (
	"golang.org/x/sync/semaphore"
)

const (
	// In multiples of the largest profile: all bodies together, and what one decodes to.
	bodiesShare  = 4
	decodedShare = 8
	// freeBody is not counted, so that targets that dribble out large bodies cannot starve the usual ones.
	freeBody = 128 << 10
)

// memory bounds what scrapes hold. No share of it is waited for while a target
// is, so a slow target delays no other.
type memory struct {
	bodies *semaphore.Weighted
	// decoder is the one turn to decode, which also keeps that to one CPU.
	decoder *semaphore.Weighted
	// messages is for those that are with the next consumer.
	messages *semaphore.Weighted
}

func newMemory(maxBytes int) memory {
	return memory{
		bodies:   semaphore.NewWeighted(bodiesShare * int64(maxBytes)),
		decoder:  semaphore.NewWeighted(1),
		messages: semaphore.NewWeighted(decodedShare * int64(maxBytes)),
	}
}

// hold counts what a body has grown by, and reports whether there was room.
func (m memory) hold(a *answer) bool {
	more := max(0, int64(len(a.body))-freeBody) - a.charged
	if more > 0 && !m.bodies.TryAcquire(more) {
		return false
	}
	a.charged += more
	return true
}

func (m memory) release(a *answer) {
	m.bodies.Release(a.charged)
	a.body, a.charged = nil, 0
}
