package process

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Memory fills a buffer from a process, whose memory can change at any time and may be forged. It may block.
type Memory func(address uint64, into []byte) error

// MemoryOf tries the thread first, since a process whose first thread has ended has no memory under its pid.
func MemoryOf(tid, pid uint32) Memory {
	return func(address uint64, into []byte) error {
		if len(into) == 0 {
			return nil
		}
		local, remote := []unix.Iovec{{Base: &into[0], Len: uint64(len(into))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}
		n, err := unix.ProcessVMReadv(int(tid), local, remote, 0)
		if errors.Is(err, unix.ESRCH) && tid != pid {
			tid = pid
			n, err = unix.ProcessVMReadv(int(tid), local, remote, 0)
		}
		if err == nil && n < len(into) {
			return unix.EFAULT
		}
		return err
	}
}
