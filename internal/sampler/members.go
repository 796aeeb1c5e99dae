//go:build linux && (amd64 || arm64)

package sampler

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/target"
)

type member struct {
	lastProfile time.Time
	lastErr     error
}

// Status is how one target is doing.
type Status struct {
	Labels map[string]string
	// LastProfile is the end of its last delivered profile, or zero.
	LastProfile time.Time
	// LastError is what went wrong with its latest profile, if anything.
	LastError error
}

// Sync makes the pool's targets those given. One that is already there is not
// disturbed. One that has vanished releases what it held, and its last samples
// are in the next interval collected. A target is sampled from its birth, and
// does not wait for Sync.
func (p *Pool) Sync(targets []*target.Target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	members := make(map[*target.Target]*member, len(targets))
	for _, t := range targets {
		if members[t] = p.members[t]; members[t] == nil {
			members[t] = &member{}
		}
	}
	p.members = members
	p.policies.releaseRemoved()
	p.hints.releaseGone()
}

// Reported records the fate of a target's profile. It can be delivered and
// still have an error, such as a file whose names could not be read.
func (p *Pool) Reported(t *target.Target, end time.Time, delivered bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m := p.members[t]; m != nil {
		if m.lastErr = err; delivered {
			m.lastProfile = end
		}
	}
}

// Status lists the targets by cgroup path.
func (p *Pool) Status() []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	statuses := make([]Status, 0, len(p.members))
	for t, m := range p.members {
		statuses = append(statuses, Status{Labels: t.Labels(), LastProfile: m.lastProfile, LastError: m.lastErr})
	}
	slices.SortFunc(statuses, func(a, b Status) int { return cmp.Compare(a.Labels[target.CgroupPath], b.Labels[target.CgroupPath]) })
	return statuses
}
