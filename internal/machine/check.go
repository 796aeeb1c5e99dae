//go:build linux && (amd64 || arm64)

package machine

import (
	"fmt"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
)

// Check inspects the machine, and then really loads the programs and opens the events, for a moment.
func Check(root string) Findings {
	m := Inspect(root)
	if m.Findings.Err() != nil {
		return m.Findings
	}
	m.Findings = append(m.Findings, StackCopying())
	program, err := bpf.Load(bpf.Options{CgroupV1: m.Mounts.IsV1()})
	if m.Findings.add("BPF programs", "load and attach", err, noProfiles); err != nil {
		return m.Findings
	}
	defer program.Close()
	cpus, err := trySampling(root, program)
	m.Findings.add("perf events", fmt.Sprintf("%s opens on all %d CPUs", perf.CPUClock.Name, cpus), err, noProfiles)
	return m.Findings
}

// StackCopying says whether stacks can be unwound without frame pointers on this kernel.
func StackCopying() Finding {
	var fs Findings
	fs.add("unwinding", "stacks can be copied safely", lacking(!bpf.NeedsSafeMode(),
		"copying a stack could deadlock this kernel: use Linux 6.1.36, 6.3.10, 6.4 or later"),
		"user stacks follow frame pointers only, up to 127 frames")
	return fs[0]
}

func trySampling(root string, program *bpf.Program) (cpus int, err error) {
	waiter, err := perf.NewWaiter()
	if err != nil {
		return 0, err
	}
	defer waiter.Close()
	samplers := []perf.Sampler{{Event: perf.CPUClock, Frequency: 1}}
	events := perf.NewEvents(perf.Options{Root: root, Samplers: samplers, Program: program.SamplerFD(), Waiter: waiter})
	defer events.Close()
	err = events.FollowCPUs()
	return events.CPUs(), err
}
