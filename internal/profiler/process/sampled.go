package process

import "errors"

// Sampled returns the process in whose program a thread was sampled, with its
// mappings as complete as they can be made.
func (t *Table) Sampled(pid, tid uint32, image Image, time uint64) *Process {
	t.now = time
	p := t.get(pid)
	if p.image != image && p.image != (Image{}) {
		// The record of an exec or of a new process with this pid was lost.
		p = t.start(pid)
		p.threaded = true
	}
	p.lastSample = time
	if !t.complete(p) && !t.read(p, tid) && p.image != image {
		t.salvage(p)
	}
	p.image = image
	return p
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

// read takes a process's mappings from /proc.
func (t *Table) read(p *Process, tid uint32) bool {
	if p.gone || p.lastRead != 0 && t.now < p.lastRead+rereadAfter {
		return false
	}
	p.lastRead = t.now
	t.stats.Reads++
	snapshot, err := t.system.Snapshot(p.PID, tid)
	if errors.Is(err, errTooLong) {
		p.tooLong = true
		t.stats.Dropped++
	}
	if err != nil || !t.admit(p, bytesOf(snapshot.Mappings...), bytesOf(snapshot.Mappings...)) {
		return false
	}
	t.setMappings(p, snapshot.Mappings)
	p.Executable, p.completeSince = snapshot.Executable, snapshot.Time
	p.awaitsExecutable, p.origin = false, nil
	return true
}

// salvage does what it can for a process that was gone before it could be read.
func (t *Table) salvage(p *Process) {
	if p.followedSince <= t.gapEnd {
		// It may have run another program unseen.
		t.setMappings(p, nil)
		p.Executable = ""
		return
	}
	origin := p.origin
	if origin == nil || origin.gone {
		return
	}
	origin.lastSample = t.now
	if !t.complete(origin) && !t.read(origin, origin.PID) {
		return
	}
	own := p.space.mappings
	t.setMappings(p, nil)
	p.space = origin.space
	p.space.users++
	for _, m := range own {
		t.mapCode(p, m)
	}
	p.Executable, p.completeSince, p.origin = origin.Executable, origin.completeSince, nil
}
