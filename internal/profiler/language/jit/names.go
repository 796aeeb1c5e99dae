//go:build linux && (amd64 || arm64)

package jit

import (
	"sync"
	"sync/atomic"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

// names is what has been read of one process's file. It is in the cache.
type names struct {
	engine *engine
	// bytes is what code holds.
	bytes atomic.Int64

	// mu is held while entries are parsed, which can take a tenth of a second. So a walk only ever tries it.
	mu   sync.Mutex
	file cursor
	code index
	// updates counts the times that the file has been read.
	updates uint64
}

// Bytes implements cache.Sized.
func (n *names) Bytes() int { return 512 + int(n.bytes.Load()) }

// update is what came of one look at the file.
type update struct {
	// lack is why the code has no names, or not all.
	lack                        string
	entriesDropped, filesPassed uint64
	failed                      bool
	// These are on the kernel's monotonic clock.
	began, ended uint64
}

// update takes in what the process has written since the last time, within a limit of bytes. It may block on the file.
func (n *names) update(s search, limit int) (u update) {
	u.began = perf.Now()
	n.mu.Lock()
	from, updates := n.file, n.updates
	n.mu.Unlock()
	got, err := s.read(from)
	u.lack, u.failed = lackOf(err), err != nil

	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case u.lack == lackGone: // it keeps its names for the samples that are still to be read
	case err != nil:
		// Addresses go on being used again, so names that cannot be kept up would turn wrong.
		n.code, n.file = index{}, cursor{}
	case updates == n.updates:
		if got.restarted {
			n.code = index{}
		}
		n.file = got.cursor
		var damaged bool
		u.entriesDropped, damaged = n.take(got, limit)
		if got.cut || damaged {
			u.filesPassed++
		}
	}
	switch {
	case n.file.unreadable:
		u.lack = lackDamaged
	case n.file.behind && err == nil:
		u.lack = lackBehind
	case n.code.thinned && err == nil:
		u.lack = lackRoom
	}
	n.updates++
	n.bytes.Store(int64(n.code.bytes))
	u.ended = perf.Now()
	return u
}
