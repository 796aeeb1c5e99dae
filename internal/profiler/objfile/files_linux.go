package objfile

import (
	"errors"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// MaxOpen is how many files are held at once.
	MaxOpen = 4096
	// CallTimeout bounds opening, checking or closing one file, or reading one function's unwind rules.
	CallTimeout = time.Second
	// maxIdle is how long a live process's file is held with no sample in it.
	maxIdle = uint64(time.Minute)
)

// ErrTooMany means that MaxOpen files are in use, or that their headers fill their share of memory.
var ErrTooMany = errors.New("too many files are in use")

// Owner is the process that a file was opened for.
type Owner interface{ Gone() bool }

// Mapped describes one mapping of a file, with the ways to reach it.
type Mapped struct {
	Source     Source
	Start, End uint64
	// Time is when it was mapped, on the kernel's monotonic clock.
	Time uint64
	// PIDs are the sampled thread, its process and their ancestors; zero where unknown.
	PIDs [5]uint32
	// Scope is equal for the mappings of one cgroup.
	Scope uint64
	Owner Owner
}

// key has a scope on btrfs, where snapshots repeat inode numbers, and for a
// file whose debug file is one workload's own.
type key struct {
	source Source
	scope  uint64
}

type held struct {
	file             *File
	key              key
	owner            Owner
	verifiedAt, used uint64
}

// Files holds mapped files open from their first sample until their names have
// been read. An open file pins its mount, so it is held longer only while the
// process, which pins the mount anyway, lives. Not safe for concurrent use.
type Files struct {
	proc    string
	guard   guard.Guard
	current map[key]*held
	all     []*held

	bytes, maxBytes int
}

// NewFiles returns an empty set that reaches processes through the given /proc.
func NewFiles(proc string, maxBytes int) *Files {
	return &Files{proc: proc, maxBytes: maxBytes, guard: guard.Guard{Patience: CallTimeout}, current: map[key]*held{}}
}

// Guard is for any other reads that the caller waits for, so that they share one limit.
func (fs *Files) Guard() *guard.Guard { return &fs.guard }

// Open returns the file behind a mapping. It stays open until a Sweep with a later time.
func (fs *Files) Open(m Mapped) (*File, error) {
	now := perf.Now()
	for _, k := range []key{{m.Source, m.Scope}, {source: m.Source}} {
		// While the file is open its inode cannot be used again, but it can be overwritten.
		if h := fs.current[k]; h != nil && (m.Time <= h.verifiedAt || fs.verify(h, now)) {
			h.used = now
			return h.file, nil
		}
	}
	if len(fs.all) >= MaxOpen || fs.bytes >= fs.maxBytes {
		return nil, ErrTooMany
	}
	mappedAt, resource := perf.WallTime(m.Time), guard.Resource{Group: m.Source.Device, Item: m.Source.Inode}
	found, err := guard.Call(&fs.guard, resource, CallTimeout,
		func() (located, error) { return locate(fs.proc, m, mappedAt) },
		func(late located) { _ = late.file.Close() })
	if err != nil {
		return nil, err
	}
	found.file.Resource = resource
	h := &held{file: found.file, key: key{source: m.Source}, owner: m.Owner, verifiedAt: now, used: now}
	if found.ambiguous {
		h.key.scope = m.Scope
	}
	fs.current[h.key] = h
	fs.all, fs.bytes = append(fs.all, h), fs.bytes+h.file.bytes()
	return h.file, nil
}

func (fs *Files) verify(h *held, now uint64) bool {
	if fs.call(h, h.file.Verify) != nil {
		delete(fs.current, h.key)
		return false
	}
	h.verifiedAt = now
	return true
}

func (fs *Files) call(h *held, fn func() error) error {
	_, err := guard.Call(&fs.guard, h.file.Resource, CallTimeout, func() (struct{}, error) { return struct{}{}, fn() }, nil)
	return err
}

// Sweep closes what is no longer worth holding, among the files that Open has
// not returned since the given time.
func (fs *Files) Sweep(since uint64) {
	crowded := len(fs.all) > MaxOpen/2 || fs.bytes > fs.maxBytes/2
	fs.closeIf(func(h *held) bool {
		if h.owner.Gone() && fs.current[h.key] == h {
			// Other containers' samples must not keep this one's mount pinned: they open the file anew.
			delete(fs.current, h.key)
		}
		return h.used < since && (crowded || since-h.used > maxIdle || fs.current[h.key] != h)
	})
}

// Close closes every file.
func (fs *Files) Close() { fs.closeIf(func(*held) bool { return true }) }

func (fs *Files) closeIf(unwanted func(*held) bool) {
	fs.all = slices.DeleteFunc(fs.all, func(h *held) bool {
		if !unwanted(h) {
			return false
		}
		if fs.current[h.key] == h {
			delete(fs.current, h.key)
		}
		if errors.Is(fs.call(h, h.file.Close), guard.ErrStuck) {
			return false // it is on a hung mount, and the next sweep tries again
		}
		fs.bytes -= h.file.bytes()
		return true
	})
}
