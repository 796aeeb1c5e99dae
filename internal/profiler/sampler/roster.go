//go:build linux && (amd64 || arm64)

package sampler

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// roster is the targets: which samplers take each, and how each is doing. It keeps the kernel's policies in step with them.
type roster struct {
	rules    Rules
	samplers []perf.Sampler
	// clockStride is what the governor has divided the clocks' rates by.
	clockStride atomic.Int64

	mu       sync.Mutex
	members  map[*target.Target]*member
	policies policies
}

func newRoster(rules Rules, discovery *target.Discovery, program *bpf.Program) *roster {
	r := &roster{rules: rules, samplers: rules.Samplers(), members: map[*target.Target]*member{}}
	r.clockStride.Store(1)
	r.policies = policies{program: program, discovery: discovery, set: map[uint64]decision{}, samplersOf: func(t *target.Target) uint16 { return r.member(t).samplers }}
	return r
}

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

func (r *roster) member(t *target.Target) *member {
	m := r.members[t]
	if m == nil {
		m = &member{}
		m.choose(r.rules, t)
		r.members[t] = m
	}
	return m
}

// admit reports whether a sample's sampler takes its cgroup, and has the kernel decide that from now on.
func (r *roster) admit(s *bpf.Sample, c *target.Cgroup) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.policies.learn(s.PolicyKey, c, s.Cgroups...) // without a policy, samples are only filtered later
	if c.Target == nil {
		return false
	}
	m := r.member(c.Target)
	// BPF tags a new cgroup's sleeps with the first off-CPU sampler, since it has no policy yet. Retag them.
	for i := 0; s.Sleeper != 0 && !m.takes(s.Sampler) && i < len(r.samplers); i++ {
		if r.samplers[i].Event == event.OffCPU {
			s.Sampler = i
		}
	}
	return m.takes(s.Sampler)
}

// takes reports whether a task's sampler still takes its target.
func (r *roster) takes(task aggregate.Task) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.member(task.Target).takes(int(task.Sampler))
}

func (r *roster) note(t *target.Target, notes []language.Note, time uint64) {
	if len(notes) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, note := range notes {
		r.member(t).note(note, time)
	}
}

// anyRevised reports whether a target's attributes have changed since its samplers were chosen.
func (r *roster) anyRevised(targets []*target.Target) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(targets, func(t *target.Target) bool { return r.member(t).revision != t.Revision() })
}

// reconcile makes these targets the members, each with the samplers that match it now.
func (r *roster) reconcile(targets []*target.Target) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	members := make(map[*target.Target]*member, len(targets))
	for _, t := range targets {
		members[t] = r.member(t)
		if members[t].revision != t.Revision() {
			members[t].choose(r.rules, t)
		}
	}
	err := r.policies.revise()
	r.members = members
	return err
}
