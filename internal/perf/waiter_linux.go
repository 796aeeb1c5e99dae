package perf

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// Waiter sleeps until the kernel asks for one of several rings to be read.
type Waiter struct {
	epoll, interrupt int
	events           [64]unix.EpollEvent
}

// NewWaiter returns a Waiter with no rings.
func NewWaiter() (*Waiter, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create: %w", err)
	}
	interrupt, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		_ = unix.Close(epoll)
		return nil, fmt.Errorf("eventfd: %w", err)
	}
	w := &Waiter{epoll: epoll, interrupt: interrupt}
	if err := w.Add(interrupt); err != nil {
		w.Close()
		return nil, err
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

// Wait returns after a wake-up, an Interrupt or the timeout.
func (w *Waiter) Wait(timeout time.Duration) error {
	_, err := unix.EpollWait(w.epoll, w.events[:], int(timeout.Milliseconds()))
	if err != nil && !errors.Is(err, unix.EINTR) {
		return fmt.Errorf("epoll_wait: %w", err)
	}
	return nil
}

// Interrupt ends the current Wait, or else the next. It may be called from any goroutine.
func (w *Waiter) Interrupt() {
	_, _ = unix.Write(w.interrupt, native.AppendUint64(nil, 1)) // a failure costs one timeout
}

// Close releases the Waiter.
func (w *Waiter) Close() {
	_ = unix.Close(w.interrupt)
	_ = unix.Close(w.epoll)
}
