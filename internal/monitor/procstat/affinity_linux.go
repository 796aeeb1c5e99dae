package procstat

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxCPUs is the most that a kernel can be built for.
const maxCPUs = 8192

// CPUSet is a set of CPUs, no longer than its highest one needs.
type CPUSet unix.CPUSetDynamic

// Count is how many CPUs the set has.
func (s CPUSet) Count() int { return unix.CPUSetDynamic(s).Count() }

// union may change s, and never keeps other.
func (s CPUSet) union(other CPUSet) CPUSet {
	for i, word := range other {
		if word == 0 {
			continue
		}
		if i >= len(s) {
			s = slices.Concat(s, make(CPUSet, i+1-len(s)))
		}
		s[i] |= word
	}
	return s
}

// allowedCPUs asks for affinities, which the kernel has already cut to the cpuset and to the CPUs that are online.
func allowedCPUs(dir string, pid, online int) (allowed CPUSet) {
	mask := unix.NewCPUSet(maxCPUs)
	add := func(thread int) {
		if unix.SchedGetaffinityDynamic(thread, mask) == nil { // otherwise it has ended
			allowed = allowed.union(CPUSet(mask))
		}
	}
	add(pid)
	if allowed.Count() == online {
		return allowed
	}
	// Each thread has its own, and a server may pin each to another CPU.
	tasks, err := os.Open(dir + "/task")
	if err != nil {
		return allowed
	}
	defer tasks.Close()
	names, _ := tasks.Readdirnames(0) // it ends early only if the process does
	for _, name := range names {
		if thread, err := strconv.Atoi(name); err == nil && thread != pid {
			add(thread)
		}
	}
	return allowed
}
