package perf

import (
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Pace is how often a Waiter can be asked to read for a while.
type Pace int

// The paces, from the slowest.
const (
	EachSecond Pace = iota
	TenTimesASecond
)

var periods = [...]time.Duration{EachSecond: time.Second, TenTimesASecond: 100 * time.Millisecond}

// Waiter sleeps until the kernel asks for one of several rings to be read.
//
// It sleeps in Go's own poller. While a goroutine blocks in a system call, the
// runtime's monitor wakes every 20 µs to look at it, which costs more than the samples do.
type Waiter struct {
	epoll       int
	file        *os.File
	interrupted atomic.Bool
	// hurryUntil is by pace, on the clock of Now.
	hurryUntil [len(periods)]atomic.Uint64
	events     [64]unix.EpollEvent
}

// NewWaiter returns a Waiter with no rings.
func NewWaiter() (*Waiter, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create: %w", err)
	}
	err = unix.SetNonblock(epoll, true)
	w := &Waiter{epoll: epoll, file: os.NewFile(uintptr(epoll), "rings")}
	if err := errors.Join(err, w.file.SetReadDeadline(time.Time{})); err != nil {
		w.Close()
		return nil, fmt.Errorf("cannot wait for the rings: %w", err)
	}
	return w, nil
}

// Add watches a descriptor until it is closed. Only a wake-up counts, not
// that the ring holds data.
func (w *Waiter) Add(fd int) error {
	if err := unix.EpollCtl(w.epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET}); err != nil {
		return fmt.Errorf("epoll_ctl: %w", err)
	}
	return nil
}

// Run calls read at once, after each wake-up, and at least this often. It returns nil after an Interrupt.
func (w *Waiter) Run(every time.Duration, read func()) error {
	conn, err := w.file.SyscallConn()
	// One Read lasts for many wake-ups, since starting another would forget one that came meanwhile.
	woken := func(fd uintptr) bool {
		_, _, _ = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, fd, uintptr(unsafe.Pointer(&w.events)), uintptr(len(w.events)), 0, 0, 0) // only to take the events
		if w.interrupted.Load() {
			return true
		}
		read()
		return false
	}
	for (err == nil || errors.Is(err, os.ErrDeadlineExceeded)) && !w.interrupted.Load() {
		if err = w.file.SetReadDeadline(time.Now().Add(w.period(every, Now()))); err == nil {
			err = conn.Read(woken)
		}
	}
	if w.interrupted.Load() {
		return nil
	}
	return fmt.Errorf("cannot wait for the rings: %w", err)
}

// period is the shortest of the usual one and those that have been asked for.
func (w *Waiter) period(usual time.Duration, now uint64) time.Duration {
	for pace := range w.hurryUntil {
		if now < w.hurryUntil[pace].Load() {
			usual = min(usual, periods[pace])
		}
	}
	return usual
}

// Hurry has Run read at a pace until a time on the clock of Now. It may be called from any one goroutine at a time.
func (w *Waiter) Hurry(pace Pace, until uint64) {
	if until <= w.hurryUntil[pace].Load() {
		return
	}
	now := Now()
	faster := now < until && periods[pace] < w.period(math.MaxInt64, now)
	w.hurryUntil[pace].Store(until)
	if faster && !w.interrupted.Load() {
		_ = w.file.SetReadDeadline(time.Now().Add(periods[pace])) // a failure costs one timeout
	}
}

// Interrupt ends Run, and any later one. It may be called from any goroutine.
func (w *Waiter) Interrupt() {
	w.interrupted.Store(true)
	_ = w.file.SetReadDeadline(time.Now()) // a failure costs one timeout
}

// Close releases the Waiter.
func (w *Waiter) Close() { _ = w.file.Close() }
