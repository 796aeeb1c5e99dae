//go:build linux && (amd64 || arm64)

package sampler

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

type member struct {
	lastProfile time.Time
	lastErr     error
	stacks      Stacks
	notes       []noted
	// samplers has a bit for each that takes the target, as its attributes were at revision.
	samplers uint16
	revision uint64
}

// noted is the latest note on one runtime, whose names are few.
type noted struct {
	language.Note
	time uint64
}

// A lack hides the good news of the target's other processes for lackLasts, and any note goes after noteLasts.
const lackLasts, noteLasts = uint64(10 * time.Second), uint64(10 * time.Minute)

func (m *member) note(note language.Note, time uint64) {
	i := slices.IndexFunc(m.notes, func(n noted) bool { return n.Runtime == note.Runtime })
	if i < 0 {
		m.notes = append(m.notes, noted{note, time})
	} else if note.Lack != "" || m.notes[i].Lack == "" || time > m.notes[i].time+lackLasts {
		m.notes[i] = noted{note, time}
	}
}

func (m *member) recentNotes() (notes []language.Note) {
	for _, n := range m.notes {
		if perf.Now() < n.time+noteLasts {
			notes = append(notes, n.Note)
		}
	}
	return notes
}

func (m *member) takes(sampler int) bool { return m.samplers>>sampler&1 != 0 }

func (m *member) choose(rules Rules, t *target.Target) {
	m.revision = t.Revision()
	m.samplers = rules.choose(t)
}

func (p *Pool) member(t *target.Target) *member {
	m := p.members[t]
	if m == nil {
		m = &member{}
		m.choose(p.options.Rules, t)
		p.members[t] = m
	}
	return m
}

// Stacks counts samples, and those of them whose stacks reach their entry point.
type Stacks struct{ Samples, Complete uint64 }

// Status is how one target is doing.
type Status struct {
	Target *target.Target
	// Stacks covers all its profiles.
	Stacks
	Labels   map[string]string
	Samplers []perf.Sampler
	Runtimes []language.Note
	// LastProfile is the end of its last delivered profile, or zero.
	LastProfile time.Time
	// LastError is what went wrong with its latest profile, if anything.
	LastError error
}

// Sync makes the pool's targets those given. One that is already there is not
// disturbed. One that has vanished releases what it held, and its last samples
// are in the next interval collected. A target is sampled from its birth, and
// does not wait for Sync. One whose attributes have changed gets the samplers
// that match it now.
func (p *Pool) Sync(targets []*target.Target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	members := make(map[*target.Target]*member, len(targets))
	for _, t := range targets {
		if members[t] = p.member(t); members[t].revision != t.Revision() {
			p.drain() // what its old samplers took is still wanted
			members[t].choose(p.options.Rules, t)
		}
	}
	p.current.fail(p.policies.revise())
	p.members = members
	p.hints.releaseGone()
}

// Reported records the fate of a target's profile. It can be delivered and
// still have an error, such as a file whose names could not be read.
func (p *Pool) Reported(t *target.Target, end time.Time, stacks Stacks, delivered bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.members[t]; m != nil {
		m.stacks = Stacks{m.stacks.Samples + stacks.Samples, m.stacks.Complete + stacks.Complete}
		if m.lastErr = err; delivered {
			m.lastProfile = end
		}
	}
}

func (p *Pool) samplersOf(m *member) (samplers []perf.Sampler) {
	for i, s := range p.samplers {
		if m.takes(i) {
			samplers = append(samplers, s)
		}
	}
	return samplers
}

// CPUPeriod is the CPU time that one of the target's samples stands for, or zero if it has no CPU profile.
func (p *Pool) CPUPeriod(t *target.Target) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range p.samplersOf(p.member(t)) {
		if s.Event == event.CPUClock {
			return time.Duration(s.UsualPeriod() * int64(p.clockStride()))
		}
	}
	return 0
}

// CatchUp takes in all that the kernel has reported, so that Discovery knows every cgroup.
func (p *Pool) CatchUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drainWithinBudget()
	p.rescanAfterLoss()
}

// Profiled returns the CPU time that has gone into each target's profiles since the last call.
func (p *Pool) Profiled() map[*target.Target]time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drainWithinBudget()
	profiled := p.profiled
	p.profiled = map[*target.Target]time.Duration{}
	return profiled
}

// Status lists the targets by cgroup path.
func (p *Pool) Status() []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	statuses := make([]Status, 0, len(p.members))
	for t, m := range p.members {
		statuses = append(statuses, Status{Target: t, Stacks: m.stacks, Labels: t.Labels(), Samplers: p.samplersOf(m), Runtimes: m.recentNotes(), LastProfile: m.lastProfile, LastError: m.lastErr})
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Labels[target.CgroupPath], b.Labels[target.CgroupPath]) })
	return statuses
}
