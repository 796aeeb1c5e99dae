package perf

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const hurriedEvery = 100 * time.Millisecond

// Waiter sleeps until the kernel asks for one of several rings to be read.
//
// It sleeps in Go's own poller. While a goroutine blocks in a system call, the
// runtime's monitor wakes every 20 µs to look at it, which costs more than the samples do.
type Waiter struct {
	epoll       int
	file        *os.File
	interrupted atomic.Bool
	// hurryUntil is on the clock of Now.
	hurryUntil atomic.Uint64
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
		wait := every
		if Now() < w.hurryUntil.Load() {
			wait = min(every, hurriedEvery)
		}
		if err = w.file.SetReadDeadline(time.Now().Add(wait)); err == nil {
			err = conn.Read(woken)
		}
	}
	if w.interrupted.Load() {
		return nil
	}
	return fmt.Errorf("cannot wait for the rings: %w", err)
}

// Hurry has Run read ten times a second until a time on the clock of Now. It may be called from any one goroutine at a time.
func (w *Waiter) Hurry(until uint64) {
	before := w.hurryUntil.Load()
	if until <= before {
		return
	}
	w.hurryUntil.Store(until)
	if now := Now(); before <= now && now < until && !w.interrupted.Load() {
		_ = w.file.SetReadDeadline(time.Now().Add(hurriedEvery)) // a failure costs one timeout
	}
}

// Interrupt ends Run, and any later one. It may be called from any goroutine.
func (w *Waiter) Interrupt() {
	w.interrupted.Store(true)
	_ = w.file.SetReadDeadline(time.Now()) // a failure costs one timeout
}

// Close releases the Waiter.
func (w *Waiter) Close() { _ = w.file.Close() }
