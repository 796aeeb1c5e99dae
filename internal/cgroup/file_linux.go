package cgroup

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The kernel fills a page with whole records before it stops, so a read that gives less than this was the last.
const shortRead = 2048

// ReadFile reads a cgroup's file, below a directory, into a buffer that it may
// grow. At thousands of cgroups the system calls tell: it makes half of those of
// os.ReadFile, and raw ones, which do not set Go's monitor thread polling.
func ReadFile(dir int, name string, buffer []byte) ([]byte, error) {
	buffer = append(append(buffer[:0], name...), 0)
	fd, _, errno := unix.RawSyscall(unix.SYS_OPENAT, uintptr(dir), uintptr(unsafe.Pointer(&buffer[0])), unix.O_RDONLY|unix.O_CLOEXEC)
	if buffer = buffer[:0]; errno != 0 {
		return buffer, errno
	}
	for n := uintptr(shortRead); n >= shortRead; buffer = buffer[:len(buffer)+int(n)] {
		buffer = slices.Grow(buffer, shortRead)
		room := buffer[len(buffer):cap(buffer)]
		if n, _, errno = unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&room[0])), uintptr(len(room))); errno != 0 {
			n, buffer = 0, buffer[:0]
		}
	}
	if _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, fd, 0, 0); errno != 0 {
		return buffer, errno
	}
	return buffer, nil
}
