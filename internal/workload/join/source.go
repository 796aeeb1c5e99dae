package join

import (
	"slices"
	"sync"
)

// Workload is what a perf receiver knows of a scrape target. It is zero if none knows it.
type Workload struct {
	// Attributes must not be changed.
	Attributes map[string]string
	// SamplesCPU is set if a perf receiver has a CPU profile of it.
	SamplesCPU bool
}

// Source is one perf receiver. Its functions must be safe for concurrent use.
type Source struct {
	// Proc is a /proc that numbers processes as OfProcess does.
	Proc string
	// HostName is the host.name of all its targets.
	HostName string
	// OfProcess returns the target that a process is in.
	OfProcess func(pid int) Workload
	// With returns the target that has a container.id or a cgroup.path.
	With func(key, value string) Workload
}

// registry is shared by the process, since the Collector gives components no other way to find each other.
var registry struct {
	// starting is held while a source is being made.
	starting sync.RWMutex

	mu      sync.RWMutex
	sources []*Source
}

// Starting makes trackers wait until done is called. Receivers start in any order,
// and a first scrape that came too early would make a series of its own.
func Starting() (done func()) {
	registry.starting.Lock()
	return registry.starting.Unlock
}

// Register adds a source. Once remove has returned, none of its functions is running.
func Register(s *Source) (remove func()) {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	registry.sources = append(registry.sources, s)
	return func() {
		registry.mu.Lock()
		defer registry.mu.Unlock()
		registry.sources = slices.DeleteFunc(registry.sources, func(other *Source) bool { return other == s })
	}
}

// withSources calls use if there are any.
func withSources(use func([]*Source)) {
	registry.starting.RLock()
	defer registry.starting.RUnlock()
	registry.mu.RLock()
	defer registry.mu.RUnlock()
	if len(registry.sources) > 0 {
		use(registry.sources)
	}
}

// best prefers the answer of a source that samples the workload's CPU time.
func best(sources []*Source, ask func(*Source) Workload) (found Workload) {
	for _, s := range sources {
		w := ask(s)
		if w.SamplesCPU {
			return w
		}
		if found.Attributes == nil {
			found = w
		}
	}
	return found
}
