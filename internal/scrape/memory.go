package scrape

import (
	"context"

	"golang.org/x/sync/semaphore"
)

const (
	// In multiples of the largest profile: all bodies together, and what one decodes to.
	bodiesShare  = 4
	decodedShare = 8
	// A small profile is up to this fraction of the largest, and this many of the largest small ones can be exported at once.
	smallDivisor  = 16
	smallMessages = 4
)

var errBusy = fail(Overloaded, "earlier profiles are still being decoded or exported")

// memory bounds what scrapes hold. No share of it is waited for while a target is, so
// a slow target delays no other. Small profiles have a lane that large ones cannot fill.
type memory struct {
	bodies       *bodies
	small, large lane
}

// lane decodes profiles of up to maxBytes, once inflated.
type lane struct {
	maxBytes int
	// decoder is the one turn to decode, which also keeps that to one CPU.
	decoder *semaphore.Weighted
	// messages is for those that are with the next consumer.
	messages *semaphore.Weighted
}

func newMemory(maxBytes int) memory {
	newLane := func(maxBytes, messages int) lane {
		return lane{maxBytes, semaphore.NewWeighted(1), semaphore.NewWeighted(int64(messages) * decodedShare * int64(maxBytes))}
	}
	return memory{bodies: &bodies{room: bodiesShare * maxBytes}, small: newLane(maxBytes/smallDivisor, smallMessages), large: newLane(maxBytes, 1)}
}

// decode exchanges an answer's body for a message, whose memory is held until release is called.
func (m *memory) decode(ctx context.Context, c *claim) (decoded *message, release func(), err error) {
	defer m.bodies.release(c)
	if c.tenant.turn.Acquire(ctx, 1) != nil {
		return nil, nil, errBusy
	}
	defer c.tenant.turn.Release(1)
	// How far a body inflates is known only by trying.
	if m.bodies.isWithin(c, min(freeBody, m.small.maxBytes)) {
		decoded, release, err = m.small.decode(ctx, m.bodies, c)
		if outcomeOf(err) != TooLarge {
			return decoded, release, err
		}
	}
	return m.large.decode(ctx, m.bodies, c)
}

func (l *lane) decode(ctx context.Context, b *bodies, c *claim) (decoded *message, release func(), err error) {
	if l.decoder.Acquire(ctx, 1) != nil {
		return nil, nil, errBusy
	}
	defer l.decoder.Release(1)
	body, err := b.take(c)
	if err != nil {
		return nil, nil, err
	}
	decoded, size, err := decode(body, l.maxBytes)
	if err != nil {
		return nil, nil, err
	}
	if l.messages.Acquire(ctx, int64(size)) != nil {
		return nil, nil, errBusy
	}
	return decoded, func() { l.messages.Release(int64(size)) }, nil
}
