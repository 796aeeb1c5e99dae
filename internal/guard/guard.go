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

// Resource is what a call waits for: an item, such as a file, in a group whose
// items tend to hang together, such as a device.
type Resource struct{ Group, Item uint64 }

// Guard tracks the calls that it has given up on. The zero value is ready.
type Guard struct {
	mu    sync.Mutex
	stuck []Resource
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
	if !g.admits(resource) {
		return zero, ErrStuck
	}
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

func (g *Guard) admits(resource Resource) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	inGroup := 0
	for _, stuck := range g.stuck {
		if stuck.Group == resource.Group {
			inGroup++
		}
	}
	return len(g.stuck) < maxStuck && inGroup < maxStuckPerGroup && !slices.Contains(g.stuck, resource)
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
