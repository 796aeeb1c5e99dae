//go:build linux && (amd64 || arm64)

package language

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

// readTimeout bounds one Read. A page of the process may be on a mount that hangs.
const readTimeout = 250 * time.Millisecond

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

// Read has a function read the sampled process's memory, on its tenant's goroutine. It is fetch.Get,
// so at fetch.ErrPending the caller returns at once, and the function may share nothing that changes.
func Read[T any](s *Context, key any, read func(Memory) (T, error)) (T, error) {
	memory := s.OpenMemory(s.TID, s.PID)
	return fetch.Get(s.Fetcher, fetch.Read[T]{
		Key: key, Resource: guard.Resource{Group: s.ProcessKey}, Timeout: readTimeout,
		Do: func() (T, error) { return read(memory) },
	})
}
