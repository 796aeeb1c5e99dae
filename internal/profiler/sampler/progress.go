//go:build linux && (amd64 || arm64)

package sampler

import (
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// passTakes is what AwaitReader allows for a pass, besides the wait for it.
const passTakes = 250 * time.Millisecond

// progress is how far the reader has come, and how much CPU time it has found. It has a lock of its own, so asking never waits for samples.
type progress struct {
	mu      sync.Mutex
	reached uint64
	// finished is set once sampling has stopped and every sample has been read.
	finished bool
	// passed is closed at the end of the next pass. It is nil while nobody waits.
	passed chan struct{}
	// profiled is nil until Profiled is first called.
	profiled map[*target.Target]time.Duration
}

func (p *progress) addProfiled(t *target.Target, weight time.Duration, at uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reached = max(p.reached, at)
	if p.profiled != nil {
		p.profiled[t] += weight
	}
}

func (p *progress) endPass(reached uint64, last bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reached, p.finished = max(p.reached, reached), last
	if p.passed != nil {
		close(p.passed)
		p.passed = nil
	}
}

// nextPass returns nil if the reader has reached a time, and otherwise a channel that its next pass closes.
func (p *progress) nextPass(wanted uint64) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.finished || p.reached >= wanted {
		return nil
	}
	if p.passed == nil {
		p.passed = make(chan struct{})
	}
	return p.passed
}

// AwaitReader waits until the samples that are now older than lag have been read, and reports whether they have.
// It does not wake the reader, and gives up when that should have made its next pass.
func (p *progress) AwaitReader(lag time.Duration) bool {
	wanted, timeout := perf.Now()-uint64(lag), time.After(drainEvery+passTakes)
	for passed := p.nextPass(wanted); passed != nil; passed = p.nextPass(wanted) {
		select {
		case <-passed:
		case <-timeout:
			return false
		}
	}
	return true
}

// Profiled returns the CPU time that has gone into each target's profiles since the last call, and how far behind the reader is.
func (p *progress) Profiled() (spent map[*target.Target]time.Duration, lag time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	spent, p.profiled = p.profiled, map[*target.Target]time.Duration{}
	if p.finished {
		return spent, 0
	}
	return spent, time.Duration(perf.Now() - p.reached)
}
