//go:build linux && (amd64 || arm64)

package language

import (
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// Kernel is the side of the BPF programs that runtimes need. See bpf.Program.
type Kernel interface {
	// AddRuntime must also see to it that a new one is linked.
	AddRuntime(*bpf.Runtime) (number int, err error)
	SetHints(scope bpf.HintScope, key uint64, hints bpf.Hints) error
	DeleteHints(scope bpf.HintScope, key uint64) error
}

// hints mirrors the kernel's maps of them. Without its entry, a process's samples lack their runtime's frames or end early, and are marked.
type hints struct {
	kernel              Kernel
	processes, programs mirror
}

// mirror is one of those maps.
type mirror struct {
	scope    bpf.HintScope
	capacity int
	entries  map[uint64]*hinted
	byTenant map[uint64]int
}

type hinted struct {
	bpf.Hints
	tenant uint64
	// process is the one that it was learnt from, and time when.
	process *process.Process
	time    uint64
}

func newHints(kernel Kernel) hints {
	return hints{
		kernel:    kernel,
		processes: mirror{bpf.OfProcess, bpf.MaxProcessHints, map[uint64]*hinted{}, map[uint64]int{}},
		programs:  mirror{bpf.OfProgram, bpf.MaxProgramHints, map[uint64]*hinted{}, map[uint64]int{}},
	}
}

func (hs *hints) addRuntime(r *bpf.Runtime) (int, error) { return hs.kernel.AddRuntime(r) }

func (hs *hints) setProcess(s *unwind.Input, wanted bpf.Hints) {
	// Samples that were taken before the last change can still be arriving.
	if old := hs.processes.entries[s.ProcessKey]; old != nil && old.DeepStacks {
		wanted.DeepStacks = true
	}
	hs.set(&hs.processes, s.ProcessKey, s, wanted)
}

// setProgram never changes what holds for an executable anywhere. A tenant that runs it with other libraries adds a
// variant, for the cgroups that are yet to come, and has an entry of its own, which no other tenant's can hide.
func (hs *hints) setProgram(s *unwind.Input, wanted bpf.Hints) {
	shared := hs.programs.entries[s.ProgramKey]
	if shared == nil {
		hs.set(&hs.programs, s.ProgramKey, s, wanted)
	} else if !shared.equal(wanted) || hs.programs.entries[s.LocalProgramKey] != nil {
		hs.set(&hs.programs, s.LocalProgramKey, s, wanted)
		hs.addVariant(s, wanted)
	}
}

func (hs *hints) addVariant(s *unwind.Input, wanted bpf.Hints) {
	for i := range bpf.MaxVariants {
		variant := hs.programs.entries[s.ProgramKey+i]
		if variant == nil {
			hs.set(&hs.programs, s.ProgramKey+i, s, wanted)
		}
		if variant == nil || variant.equal(wanted) {
			return
		}
	}
}

func (h *hinted) equal(other bpf.Hints) bool {
	return h.DeepStacks == other.DeepStacks && slices.Equal(h.Bindings, other.Bindings)
}

func (hs *hints) set(m *mirror, key uint64, s *unwind.Input, wanted bpf.Hints) {
	old, tenant := m.entries[key], s.Fetcher.Tenant()
	if old != nil && old.equal(wanted) {
		return
	}
	if old == nil && len(m.entries) >= m.capacity {
		hs.delete(m, m.victim(tenant))
	}
	m.forget(key)
	m.entries[key] = &hinted{wanted, tenant, s.View.Process, s.Time}
	m.byTenant[tenant]++
	if hs.kernel.SetHints(m.scope, key, wanted) != nil {
		hs.delete(m, key) // the next sample tries again
	}
}

// victim returns the key of an entry whose process has gone, or else the oldest of a tenant that holds the most. At a tie the one that asks gives way.
func (m *mirror) victim(tenant uint64) (key uint64) {
	most := 0
	for _, held := range m.byTenant {
		most = max(most, held)
	}
	ownOnly := m.byTenant[tenant] == most
	var oldest *hinted
	for k, h := range m.entries {
		switch {
		case m.scope == bpf.OfProcess && h.process.Gone():
			return k
		case m.byTenant[h.tenant] < most, ownOnly && h.tenant != tenant:
		case oldest == nil || h.time < oldest.time:
			key, oldest = k, h
		}
	}
	return key
}

func (hs *hints) delete(m *mirror, key uint64) {
	_ = hs.kernel.DeleteHints(m.scope, key) // it fails only once the maps are closed
	m.forget(key)
}

func (m *mirror) forget(key uint64) {
	h := m.entries[key]
	if h == nil {
		return
	}
	delete(m.entries, key)
	m.byTenant[h.tenant]--
	if m.byTenant[h.tenant] == 0 {
		delete(m.byTenant, h.tenant)
	}
}

func (hs *hints) releaseGone() {
	for key, h := range hs.processes.entries {
		if h.process.Gone() {
			hs.delete(&hs.processes, key)
		}
	}
}
