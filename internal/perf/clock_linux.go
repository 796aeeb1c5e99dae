package perf

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Now reads the clock of samples and records: the kernel's monotonic clock,
// without the offset that a time namespace adds.
func Now() uint64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // cannot fail for this clock
	return uint64(now.Nano() - namespaceOffset())
}

// WallTime converts a time from Now's clock.
func WallTime(monotonic uint64) time.Time {
	return time.Now().Add(time.Duration(monotonic - Now()))
}

var namespaceOffset = sync.OnceValue(func() int64 {
	// Without the file there are no time namespaces, and the offset stays zero.
	text, _ := os.ReadFile("/proc/self/timens_offsets")
	var seconds, nanoseconds int64
	_, _ = fmt.Sscanf(string(text), "monotonic %d %d", &seconds, &nanoseconds)
	return seconds*int64(time.Second) + nanoseconds
})
