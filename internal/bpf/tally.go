//go:build linux && (amd64 || arm64)

package bpf

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Tally is the programs' account of themselves, since Load.
type Tally struct {
	// These records found the ring full.
	SamplesLost, ResumptionsLost uint64
	// SleepersRefused is the off-CPU samples that found MaxSleepers being followed.
	SleepersRefused uint64
	// LedgersRefused is how often a thread found no room for a Ledger.
	LedgersRefused uint64
	// Throttles is how often the kernel stopped an event until its next tick.
	Throttles uint64
	// Overflows is the interrupts of events other than clocks, sampled or not.
	Overflows uint64
	// Nanoseconds were spent in taking samples.
	Nanoseconds uint64
}

// Tally adds up the CPUs' counters.
func (p *Program) Tally() (Tally, error) {
	// This is every wake-up's only look-up. A raw call leaves the Go runtime's monitor asleep.
	lookup := struct {
		fd         uint64
		key, value unsafe.Pointer
	}{uint64(uint32(p.objects.Counters.FD())), unsafe.Pointer(new(uint32)), unsafe.Pointer(&p.tallies[0])}
	if _, _, errno := unix.RawSyscall(unix.SYS_BPF, unix.BPF_MAP_LOOKUP_ELEM, uintptr(unsafe.Pointer(&lookup)), unsafe.Sizeof(lookup)); errno != 0 {
		return Tally{}, fmt.Errorf("cannot read the BPF programs' counters: %w", errno)
	}
	var t Tally
	for _, cpu := range p.tallies {
		t.SamplesLost += cpu.SamplesLost
		t.ResumptionsLost += cpu.ResumptionsLost
		t.SleepersRefused += cpu.SleepersRefused
		t.LedgersRefused += cpu.LedgersRefused
		t.Throttles += cpu.Throttles
		t.Overflows += cpu.Overflows
		t.Nanoseconds += cpu.Nanoseconds
	}
	return t, nil
}
