package process

// noteExit queues a process whose main thread has ended.
func (t *Table) noteExit(p *Process) {
	if p.gone {
		return
	}
	if len(t.exited) >= t.limit/processBytes {
		t.forget(p)
		return
	}
	t.exited = append(t.exited, exit{p, t.now})
}

// Expire forgets processes that have ended. All records and samples up to now must have been taken in.
func (t *Table) Expire(now uint64) {
	t.now = now
	for len(t.exited) > 0 && t.exited[0].time+exitGrace < now {
		p := t.exited[0].process
		t.exited[0] = exit{}
		t.exited = t.exited[1:]
		if p.threaded && !p.gone && t.system.Exists(p.PID) {
			t.noteExit(p)
		} else {
			t.forget(p)
		}
	}
	// Exits are among the records that a gap loses.
	if t.gapEnd > t.sweptGapEnd && now > t.sweptGapEnd+rereadAfter {
		t.sweptGapEnd = now
		for _, p := range t.processes {
			if !t.system.Exists(p.PID) {
				t.noteExit(p)
			}
		}
	}
}

func (t *Table) forget(p *Process) {
	if p.gone {
		return
	}
	t.setMappings(p, nil)
	p.gone, p.origin = true, nil
	p.Runtimes, p.Surveyed = nil, false // samples that still wait find its runtimes anew
	delete(t.processes, p.PID)
}

// Bytes is the memory that the table holds.
func (t *Table) Bytes() int { return len(t.processes)*processBytes + t.mapped + t.kernel.bytes }

// admit reports whether a process's mappings may grow to a size, which takes more bytes.
func (t *Table) admit(p *Process, size, more int) bool {
	if size > t.limit/2 {
		p.tooLong = true
		t.stats.Dropped++
		return false
	}
	return t.makeRoom(more) && !p.gone
}

// makeRoom reports whether more bytes fit. To make them, it forgets the
// processes not sampled lately, and then the mappings of the largest.
func (t *Table) makeRoom(more int) bool {
	fits := func() bool { return t.Bytes()+more <= t.limit }
	if !fits() && t.now > t.lastEviction+evictAfter {
		t.lastEviction = t.now
		var largest *Process
		for _, p := range t.processes {
			if p.lastSample == 0 || p.lastSample+rereadAfter < t.now {
				t.forget(p)
				t.stats.Dropped++
			} else if largest == nil || p.space.bytes > largest.space.bytes {
				largest = p
			}
		}
		if !fits() && largest != nil && largest.space.bytes > more {
			t.setMappings(largest, nil)
			largest.completeSince = 0
			t.stats.Dropped++
		}
	}
	if !fits() {
		t.stats.Dropped++
		return false
	}
	return true
}
