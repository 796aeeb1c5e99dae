package process

import (
	"errors"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
)

// View is a process's mappings as they were at a sample. Unless it is
// frozen, it is valid only until the table is given another record.
type View struct {
	Process *Process
	// Executable is the program's file name, or empty if it is not known.
	Executable string

	space *space
	// awaited is the read of /proc that the view needs, or nil once it is as complete as it can be made.
	awaited *snapshotSlot
	// vouched is set if the mappings that it has are known to be those of the sampled program.
	vouched bool
	origin  *Process
}

// snapshotSlot passes what one sample has read from /proc to the others that waited, even if the process has gone since.
type snapshotSlot struct {
	space      *space
	executable string
}

// Find returns the mapping that holds an address, or nil. For text that is known to have been moved, that is a mapping of its file.
func (v *View) Find(address uint64) *Mapping {
	m := v.space.find(address)
	if m != nil && m.Original().Holds(address) {
		return m.Original()
	}
	return m
}

// Mappings lists the mappings in address order. The caller must not change the list.
func (v *View) Mappings() []*Mapping { return v.space.mappings }

// NoteSurveyed sets the process's Surveyed, unless it has mapped more since the sample.
func (v *View) NoteSurveyed() {
	if p := v.Process; p.space == v.space || p.gone {
		p.Surveyed = true
	}
}

// Freeze keeps the view as it is, whatever the process does next. It returns the bytes that this may come to cost.
func (v *View) Freeze() int {
	if v.space.frozen {
		return 0
	}
	v.space.frozen = true
	return 8 * len(v.space.mappings)
}

// Sampled returns a view of the process in whose program a thread was sampled. Complete must be called before it is used.
func (t *Table) Sampled(pid uint32, image Image, time uint64) View {
	t.now = time
	p := t.get(pid)
	if p.image != image && p.image != (Image{}) {
		// The record of an exec or of a new process with this pid was lost.
		p = t.start(pid)
		p.threaded = true
	}
	// What was read before its first sample, for a fork's sake, may be of a program that it has left unseen.
	p.vouched = p.vouched && p.image == image || t.complete(p)
	p.image, p.lastSample = image, time
	v := View{Process: p, Executable: p.Executable, space: p.space, vouched: p.vouched, origin: p.origin}
	if !t.complete(p) {
		if p.awaited == nil {
			p.awaited = &snapshotSlot{}
		}
		v.awaited = p.awaited
	}
	return v
}

// Complete makes a view's mappings as complete as they can be made, unless it leaves a read pending.
func (t *Table) Complete(v *View, tid uint32, f *fetch.Fetcher) {
	if v.awaited == nil {
		return
	}
	if v.awaited.space == nil {
		t.read(v.Process, tid, f)
	}
	switch {
	case f.Pending():
	case v.awaited.space != nil:
		v.space, v.Executable = v.awaited.space, v.awaited.executable
	case !v.vouched:
		t.salvage(v, f)
	}
	if !f.Pending() {
		v.awaited = nil
	}
}

// Loading says that a young process has mapped more code. If no record shows what, its next sample reads /proc without delay.
func (t *Table) Loading(pid uint32) {
	const cheapToRead = 256
	if p := t.processes[pid]; p != nil && !p.tooLong && len(p.space.mappings) < cheapToRead {
		p.lastRead = 0
	}
}

// Executable names the program of a thread that was sampled with no user
// stack: one that is in exec or exit, or a kernel thread.
func (t *Table) Executable(pid uint32, startTime uint64) string {
	p := t.processes[pid]
	if p == nil || p.image.StartTime != startTime && p.followedSince <= t.gapEnd {
		return ""
	}
	return p.Executable
}

// read takes a process's mappings from /proc, and reports whether it has.
func (t *Table) read(p *Process, tid uint32, f *fetch.Fetcher) bool {
	if p.gone || p.lastRead != 0 && t.now < p.lastRead+rereadAfter {
		return false
	}
	snapshot, err := t.system.Snapshot(f, p.PID, tid)
	if errors.Is(err, fetch.ErrPending) || errors.Is(err, fetch.ErrGivenUp) {
		return false
	}
	p.lastRead = t.now
	t.stats.Reads++
	if errors.Is(err, errTooLong) {
		p.tooLong = true
		t.stats.Dropped++
	}
	if err != nil || !t.admit(p, bytesOf(snapshot.Mappings...), bytesOf(snapshot.Mappings...)) {
		return false
	}
	followed := p.space.mappings
	t.setMappings(p, snapshot.Mappings)
	p.Executable, p.completeSince = snapshot.Executable, snapshot.Time
	p.awaitsExecutable, p.origin, p.vouched, p.Surveyed = false, nil, true, false
	// Records went on being applied during the read.
	for _, m := range followed {
		if m.Time > snapshot.Time {
			t.mapCode(p, m)
		}
	}
	if p.awaited != nil {
		p.space.frozen = true
		*p.awaited = snapshotSlot{p.space, p.Executable}
		p.awaited = nil
	}
	return true
}

// salvage does what it can for a process that was gone before it could be read.
func (t *Table) salvage(v *View, f *fetch.Fetcher) {
	p := v.Process
	if p.followedSince <= t.gapEnd {
		// It may have run another program unseen.
		v.space, v.Executable = &space{}, ""
		if !p.vouched {
			t.setMappings(p, nil)
			p.Executable, p.vouched = "", true
		}
		return
	}
	origin := v.origin
	if origin == nil || origin.gone {
		return
	}
	origin.lastSample = t.now
	if !t.complete(origin) && !t.read(origin, origin.PID, f) {
		return
	}
	v.space, v.Executable = origin.space.with(v.space.mappings), origin.Executable
	if p.gone || p.origin != origin {
		return
	}
	own := p.space.mappings
	t.setMappings(p, nil)
	p.space = origin.space
	p.space.users++
	p.Executable, p.completeSince, p.origin, p.vouched = origin.Executable, origin.completeSince, nil, true
	for _, m := range own {
		t.mapCode(p, m)
	}
}
