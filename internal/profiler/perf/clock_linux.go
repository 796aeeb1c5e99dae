package perf

import (
	"fmt"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Now reads the clock of samples and records: the kernel's monotonic clock,
// without the offset that a time namespace adds.
func Now() uint64 {
	return uint64(readClock(unix.CLOCK_MONOTONIC) - namespaceOffset())
}

// Suspended grows by the time for which the machine is suspended, which Now leaves out. A reading can be too low, and never too high.
func Suspended() time.Duration {
	boot := readClock(unix.CLOCK_BOOTTIME)
	return time.Duration(boot - readClock(unix.CLOCK_MONOTONIC))
}

// ThreadTime is the CPU time of the calling thread.
func ThreadTime() time.Duration { return time.Duration(readClock(unix.CLOCK_THREAD_CPUTIME_ID)) }

// readClock makes a raw call, since any other wakes the Go runtime's monitor.
func readClock(clock uintptr) int64 {
	var now unix.Timespec
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&now)), 0) // cannot fail for these clocks
	return now.Nano()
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
