// Package guard runs calls that may never return, such as a read from a mount
// that hangs, so that they cost the caller a timeout and nothing more.
//
// A call that is given up on is stuck: it keeps a thread until it returns. The
// limits on stuck calls apply to each tenant separately, so one
// tenant's hung files do not get another's calls refused. A tenant may have 64
// stuck calls, of which 8 are assured even if 64 other tenants hang. A Guard
// refuses every call only once 1,024 are stuck.
package guard

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"
)

// ErrStuck means that a call did not return in time, or was not made because
// earlier ones still have not.
var ErrStuck = errors.New("did not answer in time")

// Resource is what a call waits for: an item, such as a file, in a group whose
// items tend to hang together, such as a device.
type Resource struct {
	// Tenant is on whose behalf the call is made. Zero is the node itself.
	Tenant      uint64
	Group, Item uint64
}

// Guard tracks the calls that it has given up on. The zero value is ready, and it is safe for concurrent use.
type Guard struct {
	// Charge, if set, is given the CPU time of every call when it ends, however
	// late that is. It runs on the call's goroutine.
	Charge func(time.Duration)

	mu sync.Mutex
	// stuck is by tenant.
	stuck    map[uint64][]Resource
	allStuck int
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
	if timeout <= 0 || !g.Admits(resource) {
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
		GrowStack()
		o.value, o.err = measured(g.Charge, fn)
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

// CallHere is Call on the caller's own goroutine, which spares a change of goroutines, and charges nothing. At the
// timeout it is the caller that is given up on: takeOver is then run on another goroutine, to carry on in its place,
// and if fn ever returns, CallHere calls discard and reports that it is late.
func CallHere(g *Guard, resource Resource, timeout time.Duration, fn func() error, takeOver, discard func()) (late bool, err error) {
	if timeout <= 0 || !g.Admits(resource) {
		return false, ErrStuck
	}
	held := make(chan struct{})
	timer := time.AfterFunc(timeout, func() {
		g.hold(resource)
		close(held)
		takeOver()
	})
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v", r)
		}
		late = !timer.Stop()
		if late {
			<-held
			discard()
			g.release(resource)
		}
	}()
	return false, fn()
}

// GrowStack makes a new goroutine's stack large while that is cheap: growing later copies every frame, several times over.
func GrowStack() { useStack(0) }

//go:noinline
func useStack(i int) byte {
	var frame [10 << 10]byte
	return frame[i]
}

// measured runs fn and charges its CPU time, even if it panics.
func measured[T any](charge func(time.Duration), fn func() (T, error)) (T, error) {
	if charge != nil {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		before := ThreadTime()
		defer func() { charge(ThreadTime() - before) }()
	}
	return fn()
}

// CPUTime runs fn and returns the CPU time that it took on its own goroutine.
func CPUTime(fn func()) (cost time.Duration) {
	_, _ = measured(func(d time.Duration) { cost = d }, func() (struct{}, error) {
		fn()
		return struct{}{}, nil
	})
	return cost
}
