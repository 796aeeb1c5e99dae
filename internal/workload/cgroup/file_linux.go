package cgroup

import (
	"slices"

	"golang.org/x/sys/unix"
)

// The kernel fills a page with whole records before it stops, so a read that gives less than this was the last.
const shortRead = 2048

// ReadFile reads a cgroup's file, below a directory, into a buffer that it may
// grow. It makes half the system calls of os.ReadFile, which tell at thousands of cgroups.
func ReadFile(dir int, name string, buffer []byte) ([]byte, error) {
	buffer = buffer[:0]
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return buffer, err
	}
	defer unix.Close(fd)
	for n := shortRead; n >= shortRead; buffer = buffer[:len(buffer)+n] {
		buffer = slices.Grow(buffer, shortRead)
		if n, err = unix.Read(fd, buffer[len(buffer):cap(buffer)]); err != nil {
			return buffer[:0], err
		}
	}
	return buffer, nil
}
