package guard

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ThreadTime is the calling thread's CPU time. It makes a raw call, since any other wakes the Go runtime's monitor.
func ThreadTime() time.Duration {
	var now unix.Timespec
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_THREAD_CPUTIME_ID, uintptr(unsafe.Pointer(&now)), 0) // cannot fail for this clock
	return time.Duration(now.Nano())
}
