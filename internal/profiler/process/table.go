package process

import (
	"path"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

const (
	// exitGrace keeps a process for the samples that it takes on its way out.
	exitGrace = uint64(time.Second)
	// rereadAfter is the least time between two reads of one process's /proc files.
	rereadAfter = uint64(10 * time.Second)
	// evictAfter is the least time between two searches for something to evict.
	evictAfter = uint64(time.Second)
	// processBytes is a process with no mappings, with its places in the map and the queue of exits.
	processBytes = 320
)

// Snapshot is a process as /proc shows it.
type Snapshot struct {
	Time       uint64
	Executable string
	Mappings   []*Mapping
	// ThreadName is that of the thread that was asked for, if ProcFS.Unrecorded was true.
	ThreadName string
}

// System is what the table asks about live processes.
type System interface {
	// Snapshot must fail if the pid has run another program since the last record applied.
	Snapshot(f *fetch.Fetcher, pid, tid uint32) (Snapshot, error)
	Exists(pid uint32) bool
}

// Stats count since the table was made.
type Stats struct {
	// Gaps is how often a side-band ring overflowed.
	Gaps uint64
	// Reads is how often a process was read from /proc.
	Reads uint64
	// Dropped is the processes and mappings left out or forgotten at a limit.
	Dropped uint64
}

// Table holds the processes. Records and samples must come in time order.
type Table struct {
	system System
	// limit is in bytes. No one process may hold more than half of it.
	limit int

	processes map[uint32]*Process
	exited    []exit
	// mapped is the bytes of all processes' mappings.
	mapped int
	kernel space

	now, lastEviction uint64
	// gapEnd is the end of the last span in which records may be missing.
	gapEnd, sweptGapEnd uint64
	stats               Stats
}

type exit struct {
	process *Process
	time    uint64
}

// NewTable returns an empty table that holds up to limit bytes. At the limit it
// forgets processes, and reads them from /proc if they are sampled again.
func NewTable(system System, limit int) *Table {
	return &Table{system: system, limit: limit, processes: map[uint32]*Process{}}
}

// Stats returns the counts.
func (t *Table) Stats() Stats { return t.stats }

// KernelCode returns the BPF program or trampoline at an address, if it was
// loaded since records began. Its name is in Source.Path.
func (t *Table) KernelCode(address uint64) *Mapping { return t.kernel.find(address) }

// Apply takes in one side-band record.
func (t *Table) Apply(r *perf.Record) {
	t.now = r.Time
	switch r.Kind {
	case perf.Fork:
		t.fork(t.get(r.Parent), r.PID)
	case perf.Exec:
		ancestors := t.get(r.PID).Ancestors
		p := t.start(r.PID)
		p.Ancestors, p.completeSince, p.awaitsExecutable = ancestors, r.Time, true
	case perf.Map:
		t.mapCode(t.get(r.PID), mappingOf(r))
	case perf.NewThread:
		t.get(r.PID).threaded = true
	case perf.Exit:
		// The exec of a setuid program is reported as an exit too.
		p := t.get(r.PID)
		p.threaded = p.threaded || p.awaitsExecutable
		t.noteExit(p)
	case perf.KernelCodeAdded:
		if t.kernel.bytes >= t.limit/8 {
			t.stats.Dropped++
		} else if r.Start+r.Length > r.Start {
			t.kernel.insert(mappingOf(r))
		}
	case perf.KernelCodeRemoved:
		t.kernel.remove(r.Start)
	case perf.Gap:
		if r.Until > r.Time && r.Time != t.gapEnd { // not a CPU that joins, nor the last gap going on
			t.stats.Gaps++
		}
		t.gapEnd = max(t.gapEnd, r.Until)
	}
}

func mappingOf(r *perf.Record) *Mapping {
	source := objfile.Source{Device: r.Device, Inode: r.Inode, Generation: r.Generation, Path: objfile.TrimDeleted(r.Name)}
	return &Mapping{Start: r.Start, End: r.Start + r.Length, Offset: r.Offset, Source: source, Time: r.Time}
}

// get returns the process with a pid, and starts to follow it if it was there first.
func (t *Table) get(pid uint32) *Process {
	if p := t.processes[pid]; p != nil {
		return p
	}
	p := t.start(pid)
	p.threaded = true // for all we know
	return p
}

// start replaces whatever had the pid with an empty process.
func (t *Table) start(pid uint32) *Process {
	if old := t.processes[pid]; old != nil {
		t.forget(old)
		old.replaced = true
	}
	p := &Process{PID: pid, space: &space{users: 1}, followedSince: t.now}
	// Zero is a parent outside the pid namespace.
	p.gone = pid == 0 || !t.makeRoom(processBytes)
	if !p.gone {
		t.processes[pid] = p
	}
	return p
}

func (t *Table) fork(parent *Process, pid uint32) {
	child := t.start(pid)
	child.Ancestors = [3]uint32{parent.PID, parent.Ancestors[0], parent.Ancestors[1]}
	if parent.gone || child.gone {
		return
	}
	child.Executable, child.completeSince, child.origin = parent.Executable, parent.completeSince, parent.origin
	// Since the parent's own fork, its origin may have run another program unseen.
	if !t.complete(parent) && (child.origin == nil || child.origin.gone || parent.followedSince <= t.gapEnd) {
		child.origin = parent
	}
	if t.complete(parent) || parent.followedSince > t.gapEnd {
		child.space = parent.space
		child.space.users++
		child.Runtimes, child.Surveyed = parent.Runtimes, parent.Surveyed
	}
}

func (t *Table) mapCode(p *Process, m *Mapping) {
	if p.awaitsExecutable && m.Source.Inode != 0 {
		// exec maps the program before its loader.
		p.Executable, p.awaitsExecutable = path.Base(m.Source.Path), false
	}
	if m.End <= m.Start || p.gone {
		return
	}
	m = p.space.withOrigins(m)
	p.Surveyed = p.Surveyed && m.Source.Inode == 0
	needed := bytesOf(m)
	if split := p.space.find(m.Start); split != nil {
		needed += bytesOf(split)
	}
	grown := p.space.bytes + needed
	if p.space.users > 1 {
		needed = grown
	}
	if !t.admit(p, grown, needed) {
		// What was at these addresses before must not lend them its names.
		t.setMappings(p, nil)
		p.completeSince = 0
		return
	}
	if p.space.users > 1 || p.space.frozen {
		t.setMappings(p, slices.Clone(p.space.mappings))
	}
	t.mapped -= p.space.bytes
	p.space.insert(m)
	t.mapped += p.space.bytes
}

func (t *Table) setMappings(p *Process, mappings []*Mapping) {
	if p.space.users--; p.space.users == 0 {
		t.mapped -= p.space.bytes
	}
	p.space = &space{mappings: mappings, users: 1, bytes: bytesOf(mappings...)}
	t.mapped += p.space.bytes
}

func (t *Table) complete(p *Process) bool { return p.completeSince > t.gapEnd }
