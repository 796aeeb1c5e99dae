// Package guard runs calls that may never return, such as a read from a mount
// that hangs, so that they cost the caller a timeout and nothing more.
package guard

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// ErrStuck means that a call did not return in time, or was not made because
// earlier ones still have not.
var ErrStuck = errors.New("did not answer in time")

// A stuck call holds a thread, so their number is limited: to one for each
// resource, and to these for a group and for all.
const (
	maxStuckPerGroup = 4
	maxStuck         = 64
)

// Each moment of waiting is paid off in this many.
const (
	groupRest = 4
	totalRest = 2
	// maxGroups is how many groups' debts are remembered.
	maxGroups = 4096
)

// Resource is what a call waits for: an item, such as a file, in a group whose
// items tend to hang together, such as a device.
type Resource struct{ Group, Item uint64 }

// Guard tracks the calls that it has given up on. The zero value is ready.
type Guard struct {
	// Patience, if set, also bounds calls that are merely slow. One group can
	// keep the caller waiting that long at a stretch, and a quarter of the time
	// in the long run. All groups together get twice as much.
	Patience time.Duration

	mu    sync.Mutex
	stuck []Resource
	// rested is when each group, and all together, will have their full patience again.
	rested    map[uint64]time.Time
	allRested time.Time
}

// Call runs fn, which uses the given resource, and waits for up to timeout. If
// fn succeeds too late, its value goes to discard, which may be nil. A panic in
// fn is an error, since these calls parse what tenants wrote.
func Call[T any](g *Guard, resource Resource, timeout time.Duration, fn func() (T, error), discard func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	var zero T
	start := time.Now()
	if timeout = g.admit(resource, timeout, start); timeout <= 0 {
		return zero, ErrStuck
	}
	defer g.charge(resource.Group, start)
	done, abandoned := make(chan outcome), make(chan struct{})
	go func() {
		var o outcome
		defer func() {
			if r := recover(); r != nil {
				o.err = fmt.Errorf("panic: %v", r)
			}
			select {
			case done <- o:
			case <-abandoned:
				if o.err == nil && discard != nil {
					discard(o.value)
				}
				g.release(resource)
			}
		}()
		growStack(0)
		o.value, o.err = fn()
	}()

	timer := time.NewTimer(timeout)
	defer timer.Stop()
	select {
	case o := <-done:
		return o.value, o.err
	case <-timer.C:
		g.hold(resource)
		close(abandoned)
		return zero, ErrStuck
	}
}

// growStack makes a new goroutine's stack large while that is cheap: growing later copies every frame, several times over.
//
//go:noinline
func growStack(i int) byte {
	var frame [10 << 10]byte
	return frame[i]
}

// admit returns how long a call may be waited for, or zero if it may not be made.
func (g *Guard) admit(resource Resource, timeout time.Duration, now time.Time) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	inGroup := 0
	for _, stuck := range g.stuck {
		if stuck.Group == resource.Group {
			inGroup++
		}
	}
	if len(g.stuck) >= maxStuck || inGroup >= maxStuckPerGroup || slices.Contains(g.stuck, resource) {
		return 0
	}
	if g.Patience == 0 {
		return timeout
	}
	left := min(g.Patience-max(g.rested[resource.Group].Sub(now), 0)/groupRest, 2*g.Patience-max(g.allRested.Sub(now), 0)/totalRest)
	if left < g.Patience/4 { // too little for a call to stand a fair chance
		return 0
	}
	return min(timeout, left)
}

func (g *Guard) charge(group uint64, start time.Time) {
	if g.Patience == 0 {
		return
	}
	waited := time.Since(start)
	extend := func(rested time.Time, factor time.Duration) time.Time {
		return start.Add(max(rested.Sub(start), 0) + factor*waited)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.rested == nil || len(g.rested) >= maxGroups {
		g.rested = map[uint64]time.Time{}
	}
	g.rested[group], g.allRested = extend(g.rested[group], groupRest), extend(g.allRested, totalRest)
}

func (g *Guard) hold(resource Resource) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stuck = append(g.stuck, resource)
}

func (g *Guard) release(resource Resource) {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := slices.Index(g.stuck, resource)
	g.stuck = slices.Delete(g.stuck, i, i+1)
}
