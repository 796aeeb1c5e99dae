// Package guard runs calls that may never return, such as a read from a mount
// that hangs, so that they cost the caller a timeout and nothing more.
package guard

import (
	"errors"
	"fmt"
	"sync"
	"time"
)

// ErrStuck means that a call did not return in time, or was not made because
// earlier ones still have not.
var ErrStuck = errors.New("did not answer in time")

// A stuck call holds a thread, so their number is limited. Two are allowed per
// resource, so that one slow file does not shut out its whole device.
const (
	maxStuckPerResource = 2
	maxStuck            = 64
)

// Guard tracks the calls that it has given up on. The zero value is ready.
type Guard struct {
	mu    sync.Mutex
	stuck map[uint64]int
	total int
}

// Call runs fn, which uses the given resource, and waits for up to timeout. If
// fn succeeds too late, its value goes to discard, which may be nil. A panic in
// fn is an error, since these calls parse what tenants wrote.
func Call[T any](g *Guard, resource uint64, timeout time.Duration, fn func() (T, error), discard func(T)) (T, error) {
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
				g.count(resource, -1)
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
		g.count(resource, +1)
		close(abandoned)
		return zero, ErrStuck
	}
}

func (g *Guard) admits(resource uint64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.total < maxStuck && g.stuck[resource] < maxStuckPerResource
}

func (g *Guard) count(resource uint64, change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stuck == nil {
		g.stuck = map[uint64]int{}
	}
	g.total += change
	if g.stuck[resource] += change; g.stuck[resource] == 0 {
		delete(g.stuck, resource)
	}
}
