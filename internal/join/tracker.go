package join

import (
	"net/netip"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/target"
	"github.com/otelcol-perf/otelcol-perf/internal/target/identity"
)

// searchEvery is how often a search that found nothing is repeated, for as long as the same process answers.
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

	// listener is what the latest search found, if anything, for this layout and at this time.
	listener listener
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

// Listening returns the workload of the process that listens at an address of this machine, if that is
// the process that an answer describes. It is not when it only forwards, as a proxy or a tunnel does.
func (t *Tracker) Listening(address netip.AddrPort, layout Layout) Workload {
	t.mu.Lock()
	defer t.mu.Unlock()
	withSources(func(sources []*Source) {
		proc := sources[0].Proc
		if layout == (Layout{}) {
			layout = t.layout
		}
		if layout != t.layout {
			t.last, t.listener, t.layout, t.searched = Workload{}, listener{}, layout, time.Time{}
		}
		if t.listener.pid != 0 && !t.listener.isOpen() {
			t.listener, t.searched = listener{}, time.Time{}
		}
		if t.listener.pid == 0 && layout.Program != "" && time.Since(t.searched) >= searchEvery {
			t.listener, t.searched = findListener(proc, address, layout), time.Now()
		}
		if t.listener.pid == 0 {
			return
		}
		w := best(sources, func(s *Source) Workload { return s.OfProcess(t.listener.pid) })
		if w.Attributes != nil || t.listener.isOpen() {
			t.last = w
		}
	})
	return t.last
}
