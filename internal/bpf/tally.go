//go:build linux && (amd64 || arm64)

package bpf

import "fmt"

// Tally is the programs' account of themselves, since Load.
type Tally struct {
	// These records found the ring full.
	SamplesLost, CgroupEventsLost, ResumptionsLost uint64
	// SleepersRefused is the off-CPU samples that found MaxSleepers being followed.
	SleepersRefused uint64
	// Throttles is how often the kernel stopped an event until its next tick.
	Throttles uint64
	// Overflows is the interrupts of events other than clocks, sampled or not.
	Overflows uint64
	// Nanoseconds were spent in taking samples.
	Nanoseconds uint64
}

// Tally adds up the CPUs' counters.
func (p *Program) Tally() (Tally, error) {
	var perCPU []kernelTally
	if err := p.objects.Counters.Lookup(uint32(0), &perCPU); err != nil {
		return Tally{}, fmt.Errorf("cannot read the BPF programs' counters: %w", err)
	}
	var t Tally
	for _, cpu := range perCPU {
		t.SamplesLost += cpu.SamplesLost
		t.CgroupEventsLost += cpu.CgroupEventsLost
		t.ResumptionsLost += cpu.ResumptionsLost
		t.SleepersRefused += cpu.SleepersRefused
		t.Throttles += cpu.Throttles
		t.Overflows += cpu.Overflows
		t.Nanoseconds += cpu.Nanoseconds
	}
	return t, nil
}
