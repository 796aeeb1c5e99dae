// Package budget divides memory_budget_mib among everything in the receiver
// that can grow. Each part keeps to its own share, so none can starve another.
package budget

import (
	"fmt"
	"math/bits"
)

const (
	mib = 1 << 20
	// MinMiB leaves room for the kernel's symbols and a few deep stacks.
	MinMiB = 32

	// The sample ring holds ringSeconds of typical samples from every CPU, and at least a dozen of the largest.
	ringSeconds, typicalSample = 2, 8 << 10
	minRing, maxRing           = 4 * mib, 64 * mib
	// A side-band ring of the usual size holds the records of about 400 execs.
	minSideBand, usualSideBand = 32 << 10, 256 << 10
	// The other BPF maps, and what each CPU has besides its ring.
	fixedMaps, perCPU = mib, 8 << 10
)

// Plan is the bytes that each part may hold.
type Plan struct {
	// Ring is the BPF ring of samples, and SideBand each CPU's ring of records. Both are powers of two.
	Ring, SideBand int
	// Kernel is both of those, with the other BPF maps.
	Kernel int

	Symbols, UnwindRules int
	// Table is for each of the two intervals that can be held at once.
	Table                         int
	Processes, Cgroups, OpenFiles int
}

// Divide makes the plan for a machine.
func Divide(totalMiB, cpus, frequency int) (Plan, error) {
	total := totalMiB * mib
	p := Plan{
		Ring:     powerOfTwoWithin(min(max(2*cpus*frequency*typicalSample*ringSeconds, minRing), maxRing, total/6)),
		SideBand: powerOfTwoWithin(max(min(usualSideBand, total/6/cpus), minSideBand)),
	}
	p.Kernel = p.Ring + cpus*(p.SideBand+perCPU) + fixedMaps
	if p.Kernel > total/2 {
		return Plan{}, fmt.Errorf("memory_budget_mib: %d is too little for %d CPUs: give at least %d", totalMiB, cpus, 3*(cpus*(minSideBand+perCPU)+fixedMaps)/mib+1)
	}
	percent := (total - p.Kernel) / 100
	p.Symbols, p.UnwindRules, p.Table = 42*percent, 12*percent, 10*percent
	p.Processes, p.Cgroups, p.OpenFiles = 14*percent, 7*percent, 5*percent
	return p, nil
}

func powerOfTwoWithin(n int) int { return 1 << (bits.Len(uint(n)) - 1) }
