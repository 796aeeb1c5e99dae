package cgstat

import (
	"math"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// Opening a file is most of what a target costs, so those that seldom change are remembered.

// A sign is a figure of the whole machine that changes whenever a file does, in any cgroup.
type sign uint8

const (
	// noSign is for the limits and the controllers, which change when someone writes to them.
	noSign sign = iota
	oomKills
	memoryStalls
	ioStalls
	signCount
)

var remembered = [...]struct {
	file string
	sign sign
}{
	{"cgroup.controllers", noSign}, {"cpu.max", noSign}, {"cpu.cfs_quota_us", noSign}, {"cpu.cfs_period_us", noSign},
	{"memory.max", noSign}, {"memory.limit_in_bytes", noSign}, {"pids.max", noSign},
	{"memory.events", oomKills}, {"memory.oom_control", oomKills}, {"memory.pressure", memoryStalls}, {"io.pressure", ioStalls},
}

// memo is a file as it was read when its sign had this value.
type memo struct {
	text string
	sign float64
	kept bool
}

// readSigns gives NaN, which equals nothing, for one that the kernel does not show.
func readSigns(root string) (signs [signCount]float64) {
	read := func(name string) []byte {
		text, _ := cgroup.ReadFile(unix.AT_FDCWD, filepath.Join(root, "proc", name), nil)
		return text
	}
	for s, text := range map[sign][]byte{
		oomKills:     after(read("vmstat"), "oom_kill"),
		memoryStalls: assigned(after(read("pressure/memory"), "some"), "total"),
		ioStalls:     assigned(after(read("pressure/io"), "some"), "total"),
	} {
		var known bool
		if signs[s], known = number(text); !known {
			signs[s] = math.NaN()
		}
	}
	return signs
}

func (s *Source) memoOf(file string) (*memo, sign) {
	for i, r := range remembered {
		if r.file == file {
			return &s.memos[i], r.sign
		}
	}
	return nil, noSign
}

// Forget makes the next Read open every file.
func (s *Source) Forget() { clear(s.memos[:]) }
