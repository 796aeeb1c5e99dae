package mesosreceiver

import (
	"context"
	"time"
)

const (
	// slowAfter is when a poll makes way for others.
	slowAfter = 250 * time.Millisecond
	// slowPolls is how many slow or failing agents are waited for at once.
	slowPolls = 256
)

// lanes bounds the polls under way, so that agents that hang do not hold up those that answer.
type lanes struct{ fast, slow chan struct{} }

func newLanes(concurrency int) lanes {
	return lanes{fast: make(chan struct{}, concurrency), slow: make(chan struct{}, slowPolls)}
}

// run calls ask once there is room, and then deliver, unless ctx ends first. Only ask can move
// to the slow lane: a slow pipeline should hold polls back, not let more replies pile up.
func (l lanes) run(ctx context.Context, failing bool, ask, deliver func()) {
	lane := l.fast
	if failing {
		lane = l.slow
	}
	select {
	case lane <- struct{}{}:
	case <-ctx.Done():
		return
	}
	defer func() { <-lane }()
	answered, settled := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(slowAfter, func() {
		defer close(settled)
		if failing {
			return
		}
		select {
		case l.slow <- struct{}{}:
			<-l.fast
			lane = l.slow
		case <-answered:
		}
	})
	ask()
	if close(answered); !timer.Stop() {
		<-settled
	}
	deliver()
}
