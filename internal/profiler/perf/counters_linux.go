package perf

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
)

// Counters is one set of counting events on every online CPU.
type Counters struct {
	// CPUs were online when the events were opened.
	CPUs []int
	// FDs has each CPU's events in the order of the groups, with -1 for one that the CPU lacks.
	FDs map[int][]int

	root    string
	sources []*source
	// watches has an event on each CPU that needs no counter, and so stops only with the CPU.
	watches, all []int
}

// OpenCounters starts the events.
func OpenCounters(root string, groups []event.Group) (*Counters, error) {
	online, err := OnlineCPUs(root)
	if err != nil {
		return nil, err
	}
	c := &Counters{CPUs: online, FDs: map[int][]int{}, root: root}
	for _, e := range slices.Concat(groups...) {
		c.sources = append(c.sources, newSource(root, e))
	}
	for _, cpu := range online {
		if err := c.openOn(cpu, groups); err != nil {
			c.Close()
			return nil, fmt.Errorf("on CPU %d: %w", cpu, err)
		}
	}
	return c, nil
}

func (c *Counters) openOn(cpu int, groups []event.Group) error {
	watch, err := openEvent(unix.PerfEventAttr{Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_DUMMY}, cpu, -1)
	if err != nil {
		return err
	}
	c.watches, c.all = append(c.watches, watch), append(c.all, watch)
	leaders := []int{watch}
	for _, group := range groups {
		leader := -1
		for range group {
			s := c.sources[len(c.FDs[cpu])]
			fd, err := s.open(cpu, unix.PerfEventAttr{}, leader)
			if errors.Is(err, errLacking) && leader >= 0 {
				// The group may be more than the PMU can hold at once. The rest of it starts another.
				if fd, err = s.open(cpu, unix.PerfEventAttr{}, -1); err == nil {
					leader = -1
				}
			}
			c.FDs[cpu] = append(c.FDs[cpu], fd)
			if errors.Is(err, errLacking) {
				continue
			} else if err != nil {
				return err
			}
			c.all = append(c.all, fd)
			if leader < 0 {
				leader, leaders = fd, append(leaders, fd)
			}
		}
	}
	return enable(leaders)
}

// Has says for each event whether any CPU counts it.
func (c *Counters) Has() []bool {
	has := make([]bool, len(c.sources))
	for i, s := range c.sources {
		has[i] = s.opened
	}
	return has
}

// Times adds up each event's over the CPUs.
func (c *Counters) Times() []Times {
	sums := make([]Times, len(c.sources))
	for _, fds := range c.FDs {
		for i, fd := range fds {
			if fd >= 0 {
				t := timesOf(fd)
				sums[i] = Times{sums[i].Enabled + t.Enabled, sums[i].Running + t.Running}
			}
		}
	}
	return sums
}

// Lacks lists the events that some or all CPUs do not count.
func (c *Counters) Lacks() []Lack { return lacksOf(c.sources) }

// Stale reports whether a CPU has come or gone since the events were opened.
func (c *Counters) Stale() bool {
	online, err := OnlineCPUs(c.root)
	return err == nil && !slices.Equal(online, c.CPUs) || slices.ContainsFunc(c.watches, func(fd int) bool { return !running(fd) })
}

// Close releases the events.
func (c *Counters) Close() {
	for _, fd := range slices.Backward(c.all) {
		_ = unix.Close(fd)
	}
}
