//go:build linux && (amd64 || arm64)

package sampler

import (
	"cmp"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
)

// hints mirrors the kernel's map of how to find each process's stacks. Without
// its entry, some of a process's stacks end early, and are counted as such.
type hints struct {
	program *bpf.Program
	set     map[uint64]hinted
	// refused is how many were turned away since the last search for room.
	refused int
}

type hinted struct {
	process *process.Process
	hints   bpf.Hints
}

func (hs *hints) learn(key uint64, p *process.Process, wanted bpf.Hints) {
	const searchEvery = 256
	old, known := hs.set[key]
	// Samples taken before the last change can still be arriving.
	wanted.DeepStacks = wanted.DeepStacks || old.hints.DeepStacks
	if old.hints.RunsGo {
		wanted.RunsGo, wanted.GoroutineOffset = true, old.hints.GoroutineOffset
	}
	wanted.Python = cmp.Or(wanted.Python, old.hints.Python)
	if old.hints.LabelsOffset != 0 {
		wanted.LabelsOffset, wanted.LabelsInMap = old.hints.LabelsOffset, old.hints.LabelsInMap
	}
	if old.hints == wanted {
		return
	}
	if !known && len(hs.set) >= bpf.MaxHints {
		if hs.refused++; hs.refused%searchEvery == 0 {
			hs.releaseGone()
		}
		return
	}
	if hs.program.SetHints(key, wanted) == nil {
		hs.set[key] = hinted{p, wanted}
	}
}

func (hs *hints) releaseGone() {
	for key, h := range hs.set {
		if h.process.Gone() && hs.program.DeleteHints(key) == nil {
			delete(hs.set, key)
		}
	}
}
