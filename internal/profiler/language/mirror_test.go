//go:build linux && (amd64 || arm64)

package language

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// mapKernel has the kernel's maps of hints, with their limits.
type mapKernel struct {
	hints            [2]map[uint64]bpf.Hints
	writes           int
	refusal, failure error
}

func newMapKernel() *mapKernel { return &mapKernel{hints: [2]map[uint64]bpf.Hints{{}, {}}} }

func (k *mapKernel) AddRuntime(*bpf.Runtime) (int, error) { return 0, k.refusal }

func (k *mapKernel) SetHints(scope bpf.HintScope, key uint64, hints bpf.Hints) error {
	limit := map[bpf.HintScope]int{bpf.OfProcess: bpf.MaxProcessHints, bpf.OfProgram: bpf.MaxProgramHints}[scope]
	if _, known := k.hints[scope][key]; !known && len(k.hints[scope]) == limit {
		return errors.New("the map is full")
	}
	if k.failure == nil {
		k.hints[scope][key] = hints
		k.writes++
	}
	return k.failure
}

func (k *mapKernel) DeleteHints(scope bpf.HintScope, key uint64) error {
	delete(k.hints[scope], key)
	return nil
}

// sampleOf is of a live process. All its keys are made from one, which is also its time.
func sampleOf(tenant, key uint64) *unwind.Input {
	s := &unwind.Input{
		Sample: &bpf.Sample{Time: key, ProcessKey: key, ProgramKey: key, LocalProgramKey: key + tenant<<32},
		View:   process.View{Process: &process.Process{}}, Fetcher: &fetch.Fetcher{},
	}
	s.Fetcher.Reset(tenant)
	return s
}

func boundAt(address uint64) bpf.Hints { return bpf.Hints{Bindings: []bpf.Binding{{Address: address}}} }

func TestAFullMapTakesFromTheTenantThatHoldsTheMost(t *testing.T) {
	const small, large, late = 1, 2, 3
	kernel := newMapKernel()
	hs, programs := newHints(kernel), kernel.hints[bpf.OfProgram]
	hs.setProgram(sampleOf(small, 1), boundAt(1))
	last := uint64(3 * bpf.MaxProgramHints)
	for key := uint64(2); key <= last; key++ {
		hs.setProgram(sampleOf(large, key), boundAt(1))
		require.Contains(t, programs, key, "a new program always gets a place")
	}
	oldest := last - uint64(bpf.MaxProgramHints) + 2
	require.Contains(t, programs, oldest)
	hs.setProgram(sampleOf(late, last+1), boundAt(1))
	assert.Contains(t, programs, uint64(1))
	assert.Contains(t, programs, last+1)
	assert.NotContains(t, programs, oldest)
	assert.Len(t, programs, bpf.MaxProgramHints)
}

func TestATenantWithOtherLibrariesChangesNoOthersHints(t *testing.T) {
	kernel := newMapKernel()
	hs, first, second := newHints(kernel), sampleOf(1, 7), sampleOf(2, 7)
	hs.setProgram(first, boundAt(1))
	hs.setProgram(second, boundAt(2))
	assert.Equal(t, map[uint64]bpf.Hints{7: boundAt(1), 8: boundAt(2), second.LocalProgramKey: boundAt(2)}, kernel.hints[bpf.OfProgram])
	hs.setProgram(second, boundAt(1))
	assert.Equal(t, boundAt(1), kernel.hints[bpf.OfProgram][second.LocalProgramKey], "its own entry hides the shared one, so it must follow")
}

func TestAnExecutableHasOneVariantForEachLibraryUpToTheLimit(t *testing.T) {
	const key = 100
	kernel := newMapKernel()
	hs := newHints(kernel)
	for tenant := range 2 * (bpf.MaxVariants + 1) {
		hs.setProgram(sampleOf(tenant+1, key), boundAt(tenant/2))
	}
	for i := range bpf.MaxVariants {
		assert.Equal(t, boundAt(i), kernel.hints[bpf.OfProgram][key+i])
	}
	assert.NotContains(t, kernel.hints[bpf.OfProgram], key+bpf.MaxVariants)
}

func TestALateSampleDoesNotTakeBackDeepStacks(t *testing.T) {
	kernel := newMapKernel()
	hs := newHints(kernel)
	hs.setProcess(sampleOf(1, 7), bpf.Hints{DeepStacks: true})
	hs.setProcess(sampleOf(1, 7), bpf.Hints{})
	assert.True(t, kernel.hints[bpf.OfProcess][7].DeepStacks)
	assert.Equal(t, 1, kernel.writes)
}

func TestTheMirrorAgreesWithTheKernelWhateverFails(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kernel := newMapKernel()
		hs := newHints(kernel)
		hs.programs.capacity = 4
		for range 40 {
			kernel.failure = rapid.SampledFrom([]error{nil, nil, nil, errors.New("no memory")}).Draw(t, "failure")
			s := sampleOf(rapid.Uint64Range(1, 3).Draw(t, "tenant"), rapid.Uint64Range(1, 6).Draw(t, "key"))
			hs.setProgram(s, boundAt(rapid.Uint64Max(1).Draw(t, "address")))
			mirrored, held := map[uint64]bpf.Hints{}, map[uint64]int{}
			for key, h := range hs.programs.entries {
				mirrored[key] = h.Hints
				held[h.tenant]++
			}
			require.Equal(t, kernel.hints[bpf.OfProgram], mirrored)
			require.Equal(t, held, hs.programs.byTenant)
			require.LessOrEqual(t, len(mirrored), 4)
		}
	})
}
