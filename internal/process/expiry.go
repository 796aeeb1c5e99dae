package process

// noteExit queues a process whose main thread has ended.
func (t *Table) noteExit(p *Process) {
	if p.gone {
		return
	}
	if len(t.exited) >= t.limits.Processes {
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
	delete(t.processes, p.PID)
}

// makeRoom reports whether more processes and mappings fit, after eviction if need be.
func (t *Table) makeRoom(processes, mappings int) bool {
	fits := func() bool {
		return len(t.processes)+processes <= t.limits.Processes && t.mappings+mappings <= t.limits.Mappings
	}
	if !fits() && t.now > t.lastEviction+evictAfter {
		t.lastEviction = t.now
		for _, p := range t.processes {
			if p.lastSample == 0 || p.lastSample+rereadAfter < t.now {
				t.forget(p)
				t.stats.Dropped++
			}
		}
	}
	if !fits() {
		t.stats.Dropped++
		return false
	}
	return true
}
