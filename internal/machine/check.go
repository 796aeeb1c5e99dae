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
	program, err := bpf.Load(bpf.Options{CgroupV1: m.Mounts.IsV1()})
	if m.Findings.add("BPF programs", "load and attach", err, noProfiles); err != nil {
		return m.Findings
	}
	defer program.Close()
	cpus, err := trySampling(root, program)
	m.Findings.add("perf events", fmt.Sprintf("%s opens on all %d CPUs", perf.CPUClock.Name, cpus), err, noProfiles)
	return m.Findings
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
