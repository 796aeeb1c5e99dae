package scrape

import "golang.org/x/sync/semaphore"

const (
	// In multiples of the largest profile: all bodies together, and what one decodes to.
	bodiesShare  = 4
	decodedShare = 8
)

// memory bounds what scrapes hold. No share of it is waited for while a target
// is, so a slow target delays no other.
type memory struct {
	bodies *bodies
	// decoder is the one turn to decode, which also keeps that to one CPU.
	decoder *semaphore.Weighted
	// messages is for those that are with the next consumer.
	messages *semaphore.Weighted
}

func newMemory(maxBytes int) memory {
	return memory{
		bodies:   &bodies{room: bodiesShare * maxBytes},
		decoder:  semaphore.NewWeighted(1),
		messages: semaphore.NewWeighted(decodedShare * int64(maxBytes)),
	}
}
