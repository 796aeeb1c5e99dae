//go:build linux && (amd64 || arm64)

package bpf

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// Linux 5.10 merges fewer of its verifier's paths than later kernels do, and gives up at a million instructions.
func TestTheProgramsAreFarFromTheVerifiersLimit(t *testing.T) {
	testbed.NeedRoot(t)
	found, err := cgroup.FindMounts("/")
	require.NoError(t, err)
	for _, mounts := range []cgroup.Mounts{{Mode: cgroup.V2}, {Mode: cgroup.V1}, found} {
		p, err := Load(Options{Samplers: []perf.Sampler{{Event: event.CPUClock, Frequency: 19}, {Event: event.OffCPU, Frequency: 19}}, Mounts: mounts, Kernel: DetectKernel()})
		require.NoError(t, err)
		require.Len(t, p.linker.current, 2)
		for _, program := range p.linker.current {
			info, err := program.Info()
			require.NoError(t, err)
			verified, known := info.VerifiedInstructions()
			if !known {
				p.Close()
				t.Skip("this kernel does not say, and has loaded them")
			}
			t.Log(info.Name, verified)
			assert.Less(t, verified, uint32(100_000))
		}
		p.Close()
	}
}
