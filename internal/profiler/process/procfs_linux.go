package process

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// readTimeout bounds a read of /proc, which waits for the process's own memory lock.
	readTimeout = time.Second
	// shortList is the most mappings that take no more than a few milliseconds to read.
	shortList = 4096
)

// ProcFS is the System of a real machine.
type ProcFS struct {
	// Dir is a /proc of the agent's own pid namespace.
	Dir string
	// Limit is the most bytes that one snapshot may hold.
	Limit int
	// Replaced reports whether records not yet applied give a pid another program.
	Replaced func(pid uint32) bool
	// Guard bounds the waiting for processes that hold their own memory lock.
	Guard *guard.Guard
	// ShortOnly gives up on a process with thousands of mappings.
	ShortOnly bool
}

// Snapshot implements System.
func (fs *ProcFS) Snapshot(pid, tid uint32) (Snapshot, error) {
	mostLines := math.MaxInt
	if fs.ShortOnly {
		mostLines = shortList
	}
	snapshot, err := guard.Call(fs.Guard, guard.Resource{Group: uint64(pid)}, readTimeout, func() (Snapshot, error) {
		// The main thread shows no mappings once it has exited, so ask the sampled one first.
		snapshot, err := fs.read(fmt.Sprintf("%s/%d/task/%d", fs.Dir, pid, tid), mostLines)
		if err != nil && tid != pid && !errors.Is(err, errTooLong) {
			return fs.read(fmt.Sprintf("%s/%d", fs.Dir, pid), mostLines)
		}
		return snapshot, err
	}, nil)
	if err == nil && fs.Replaced(pid) {
		return Snapshot{}, fmt.Errorf("process %d runs another program by now", pid)
	}
	return snapshot, err
}

func (fs *ProcFS) read(dir string, mostLines int) (Snapshot, error) {
	snapshot := Snapshot{Time: perf.Now()}
	maps, err := os.Open(dir + "/maps")
	if err != nil {
		return snapshot, err
	}
	defer maps.Close()
	if snapshot.Mappings, err = parseMaps(maps, snapshot.Time, fs.Limit, mostLines); err != nil {
		return snapshot, fmt.Errorf("%s: %w", maps.Name(), err)
	}
	// This comes last because it fails if the process ended during the read, which cuts the list short.
	executable, err := os.Readlink(dir + "/exe")
	snapshot.Executable = path.Base(objfile.TrimDeleted(executable))
	return snapshot, err
}

// Exists implements System.
func (*ProcFS) Exists(pid uint32) bool {
	_, err := unix.Getpgid(int(pid))
	return !errors.Is(err, unix.ESRCH)
}
