//go:build linux && (amd64 || arm64)

package language

import (
	"errors"

	"golang.org/x/sys/unix"
)

// maxRanges is the kernel's limit for one call, UIO_MAXIOV.
const maxRanges = 1024

// Range is a piece of a process's memory that is to be read. It is not empty.
type Range struct {
	Address uint64
	Into    []byte
	// Unmapped is set if it could not be read in full.
	Unmapped bool
}

// Ranges is Memory for many pieces in one system call. It fails only if the process cannot be read at all.
type Ranges func([]Range) error

// RangesOf is the Context.OpenRanges of a real process. Like MemoryOf, it tries the thread first.
func RangesOf(tid, pid uint32) Ranges {
	return func(ranges []Range) error {
		local, remote := make([]unix.Iovec, len(ranges)), make([]unix.RemoteIovec, len(ranges))
		for i, r := range ranges {
			local[i] = unix.Iovec{Base: &r.Into[0], Len: uint64(len(r.Into))}
			remote[i] = unix.RemoteIovec{Base: uintptr(r.Address), Len: len(r.Into)}
		}
		for next := 0; next < len(ranges); {
			end := min(next+maxRanges, len(ranges))
			n, err := unix.ProcessVMReadv(int(tid), local[next:end], remote[next:end], 0)
			if errors.Is(err, unix.ESRCH) && tid != pid {
				tid = pid
				continue
			}
			if err != nil && !errors.Is(err, unix.EFAULT) {
				return err
			}
			for ; next < end && n >= len(ranges[next].Into); next++ {
				n -= len(ranges[next].Into)
			}
			// The kernel stops at the first piece that it cannot read.
			if next < end {
				ranges[next].Unmapped = true
				next++
			}
		}
		return nil
	}
}
