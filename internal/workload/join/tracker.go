package join

import (
	"net/netip"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target/identity"
)

// searchEvery is how often a search that found no listener is repeated, for as long as the same process answers.
const searchEvery = time.Minute

// VDSO is the name of the kernel's mapping in every process.
const VDSO = "[vdso]"

// Layout is what a profile shows of the process that it describes. It is zero for one with no mappings.
type Layout struct {
	// Program is the path of its executable, and Code an address in that.
	Program string
	Code    uint64
	// VDSO is zero if the profile does not have it.
	VDSO uint64
}

// Tracker follows one scrape target through its restarts. Where there is nobody to ask, as when
// the process or the perf receiver has just ended, it repeats its last answer, so that a series
// keeps its attributes to the end. Its zero value is ready, and it is safe for concurrent use.
type Tracker struct {
	mu   sync.Mutex
	last Workload

	// process is what the latest search found, if anything, for this layout and at this time.
	process  process
	layout   Layout
	searched time.Time
}

// Names reports whether attributes say which workload they belong to.
func Names(attributes map[string]string) bool {
	return attributes[identity.ContainerID] != "" || attributes[target.CgroupPath] != ""
}

// Named returns the workload on this machine that attributes name. It gives only host.name, which
// completes the join, and gives it before the workload has been found, so that it never changes.
func (t *Tracker) Named(attributes map[string]string) Workload {
	key := identity.ContainerID
	if attributes[key] == "" {
		key = target.CgroupPath
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	withSources(func(sources []*Source) {
		t.last = best(sources, func(s *Source) Workload {
			return Workload{Attributes: map[string]string{target.HostName: s.HostName}, SamplesCPU: s.With(key, attributes[key]).SamplesCPU}
		})
	})
	return t.last
}

// Answering returns the workload of the process on this machine that an answer describes. address is
// where the answer came from, or zero if that is not one of the agent's own addresses.
//
// It gives attributes only if that process listens there. A layout alone, as behind a proxy or a
// container's published port, could have been copied from another's profile, so it gives only SamplesCPU.
func (t *Tracker) Answering(address netip.AddrPort, layout Layout) Workload {
	t.mu.Lock()
	defer t.mu.Unlock()
	withSources(func(sources []*Source) {
		t.search(sources[0].Proc, address, layout)
		if t.process.pid == 0 {
			return
		}
		w := best(sources, func(s *Source) Workload { return s.OfProcess(t.process.pid) })
		if !t.process.isCurrent() {
			return
		}
		if !t.process.listens {
			w.Attributes = nil
		}
		t.last = w
	})
	return t.last
}

// search reads /proc only when another process has begun to answer, or a search at a local address is due again.
func (t *Tracker) search(proc string, address netip.AddrPort, layout Layout) {
	switch {
	case layout != (Layout{}) && layout != t.layout:
		t.last, t.layout = Workload{}, layout
	case t.process.pid != 0 && !t.process.isCurrent():
	case t.process.listens || t.layout.Program == "" || !address.IsValid() || time.Since(t.searched) < searchEvery:
		return
	}
	t.process, t.searched = findProcess(proc, address, t.layout), time.Now()
}
