//go:build linux && (amd64 || arm64)

package language

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

// readTimeout bounds one Read. A page of the process may be on a mount that hangs.
const readTimeout = 250 * time.Millisecond

// Memory fills a buffer from a process.
type Memory = process.Memory

// MemoryOf is the Context.OpenMemory of a real process.
func MemoryOf(tid, pid uint32) Memory { return process.MemoryOf(tid, pid) }

// Read has a function read the sampled process's memory, on its tenant's goroutine. It is fetch.Get,
// so at fetch.ErrPending the caller returns at once, and the function may share nothing that changes.
func Read[T any](s *Context, key any, read func(Memory) (T, error)) (T, error) {
	return ReadWithin(s, key, readTimeout, read)
}

// ReadWithin is Read for a function that can rightly take longer.
func ReadWithin[T any](s *Context, key any, timeout time.Duration, read func(Memory) (T, error)) (T, error) {
	// After an exec the memory would be another program's.
	if p := s.View.Process; p != nil && p.Replaced() {
		var none T
		return none, unix.ESRCH
	}
	memory := s.OpenMemory(s.TID, s.PID)
	return fetch.Get(s.Fetcher, fetch.Read[T]{
		Key: key, Resource: guard.Resource{Group: s.ProcessKey}, Timeout: timeout,
		Do: func() (T, error) { return read(memory) },
	})
}
