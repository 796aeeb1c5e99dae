package cgroup

import (
	"slices"

	"golang.org/x/sys/unix"
)

// ReadFile reads a file in a directory into a buffer, which it may grow. It
// makes half the system calls of os.ReadFile, which tell at thousands of cgroups.
func ReadFile(dir int, name string, buffer []byte) ([]byte, error) {
	buffer = buffer[:0]
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return buffer, err
	}
	defer unix.Close(fd)
	for {
		buffer = slices.Grow(buffer, shortRead)
		n, err := unix.Read(fd, buffer[len(buffer):cap(buffer)])
		if err != nil {
			return buffer[:0], err
		}
		if buffer = buffer[:len(buffer)+n]; n < shortRead {
			return buffer, nil
		}
	}
}

// The kernel fills a page with whole records before it stops, so a read that gives less than this was the last.
const shortRead = 2048
