//go:build linux

package procstat

import (
	"cmp"
	"slices"
	"time"
)

// shortestSpan is the least that a utilisation is taken over: CPU time comes in ticks.
const shortestSpan = 10 * tick

// Load is the share of the CPUs available to a process, or to any of several, that was used since the last reading.
type Load struct {
	User, System float64
	Known        bool
}

// Ranked is one of the top processes.
type Ranked struct {
	Process
	// Since is the time since boot that its CPU time counts from: its start, or the reading that found its name changed.
	Since time.Duration
	Load  Load

	// The CPU time used since the last reading.
	user, system time.Duration
}

// Ranking follows one target's processes.
type Ranking struct {
	// Top is by CPU time since the last reading, and then by RSS.
	Top []Ranked
	// Rest is the others. Its CPU time is what they used while they were not in Top, so it never falls.
	Rest     Usage
	RestLoad Load
	// HasRest is set once there have been others.
	HasRest bool

	last   map[int]baseline
	lastAt time.Duration
}

type baseline struct {
	started, user, system time.Duration
	program               program
}

// program is the part of a process's life under one name. The kernel's totals run on through an exec.
type program struct {
	name string
	// since is when it was first known to run, and user and system are the process's totals then.
	since, user, system time.Duration
}

// Update takes a reading made at a time since boot.
func (r *Ranking) Update(processes []Process, at time.Duration, limit int) {
	first, span := r.last == nil, at-r.lastAt
	load := func(user, system time.Duration, cpus CPUSet) Load {
		all := max(span*time.Duration(cpus.Count()), user+system, 1).Seconds()
		return Load{user.Seconds() / all, system.Seconds() / all, !first && span >= shortestSpan && (cpus.Count() > 0 || user+system == 0)}
	}
	ranked, next := make([]Ranked, len(processes)), make(map[int]baseline, len(processes))
	for i, p := range processes {
		old, known := r.last[p.PID]
		if !known || old.started != p.Started {
			// One that was moved here, or could not be read, used its time at some other point.
			if old, known = (baseline{}), first || p.Started+tick >= r.lastAt; !known {
				old = baseline{user: p.User, system: p.System}
			}
			old.program = program{name: p.Name, since: p.Started}
		}
		p.User, p.System = max(p.User, old.user), max(p.System, old.system)
		running := old.program
		if running.name != p.Name {
			// There is no telling which of the two used the time since the last reading.
			running, known = program{p.Name, at, p.User, p.System}, false
		}
		ranked[i] = Ranked{Process: p, Since: running.since, user: p.User - old.user, system: p.System - old.system}
		ranked[i].User, ranked[i].System = p.User-running.user, p.System-running.system
		if next[p.PID] = (baseline{p.Started, p.User, p.System, running}); known {
			ranked[i].Load = load(ranked[i].user, ranked[i].system, p.CPUs)
		}
	}
	slices.SortFunc(ranked, func(a, b Ranked) int {
		return cmp.Or(cmp.Compare(b.user+b.system, a.user+a.system), cmp.Compare(b.RSS, a.RSS), cmp.Compare(a.PID, b.PID))
	})
	top := min(limit, len(ranked))
	var used Usage
	var cpus CPUSet
	for _, p := range ranked[top:] {
		used.User, used.System, used.RSS, used.Swap = used.User+p.user, used.System+p.system, used.RSS+p.RSS, used.Swap+p.Swap
		cpus = cpus.union(p.CPUs)
	}
	r.Rest = Usage{User: r.Rest.User + used.User, System: r.Rest.System + used.System, RSS: used.RSS, Swap: used.Swap, HasMemory: true}
	r.Top, r.RestLoad, r.HasRest = slices.Clone(ranked[:top]), load(used.User, used.System, cpus), r.HasRest || top < len(ranked)
	r.last, r.lastAt = next, at
}
