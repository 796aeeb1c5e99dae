//go:build linux && (amd64 || arm64)

package machine

import (
	"fmt"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
)

var samplers = []perf.Sampler{{Event: event.CPUClock, Frequency: 1}, {Event: event.OffCPU, Frequency: 1}}

// Check inspects the machine, and then really loads the programs and opens the events, for a moment.
func Check(root string) Findings {
	m := Inspect(root)
	if m.Findings.Err() != nil {
		return m.Findings
	}
	m.Findings = append(m.Findings, StackCopying())
	program, err := bpf.Load(bpf.Options{Samplers: samplers, Mounts: m.Mounts})
	if m.Findings.add("BPF programs", "load and attach", err, noProfiles); err != nil {
		return m.Findings
	}
	defer program.Close()
	cpus, err := trySampling(root, program)
	m.Findings.add("perf events", fmt.Sprintf("%s opens on all %d CPUs", event.CPUClock.Name, cpus), err, noProfiles)
	m.Findings.add("hardware events", "cycles can be counted", tryCycles(root), "only software events can be counted and sampled")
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

func tryCycles(root string) error {
	cycles, err := event.Parse("cycles")
	if err != nil {
		return err
	}
	counters, err := perf.OpenCounters(root, []event.Group{{cycles}})
	if err != nil {
		return err
	}
	defer counters.Close()
	return lacking(counters.Has()[0], "there is no PMU: a virtual machine has one only if its hypervisor passes it through")
}

func trySampling(root string, program *bpf.Program) (cpus int, err error) {
	waiter, err := perf.NewWaiter()
	if err != nil {
		return 0, err
	}
	defer waiter.Close()
	events := perf.NewEvents(perf.Options{Root: root, Samplers: samplers, Program: program, Waiter: waiter})
	defer events.Close()
	err = events.FollowCPUs()
	return events.CPUs(), err
}
