//go:build linux && (amd64 || arm64)

package bpf

import (
	"testing"

	"github.com/cilium/ebpf/asm"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// From Linux 5.19 until 6.1.36, 6.3.10 and 6.4, reading user memory with a
// helper from the perf interrupt could deadlock under hardened usercopy.
// bpf_get_stack reads it another way. A program that needs those helpers needs
// a safe mode for those kernels first.
func TestNoProgramUsesAHelperThatCouldDeadlockAKernel(t *testing.T) {
	spec, err := loadKernel()
	require.NoError(t, err)
	var called []asm.BuiltinFunc
	for _, program := range spec.Programs {
		for _, instruction := range program.Instructions {
			if instruction.IsBuiltinCall() {
				called = append(called, asm.BuiltinFunc(instruction.Constant))
			}
		}
	}
	assert.Contains(t, called, asm.FnGetStack)
	for _, helper := range []asm.BuiltinFunc{asm.FnProbeRead, asm.FnProbeReadStr, asm.FnProbeReadUser, asm.FnProbeReadUserStr} {
		assert.NotContains(t, called, helper)
	}
}

func TestAThreadNameKeepsNothingOfAnEarlierOne(t *testing.T) {
	header := kernelSampleHeader{CgroupCount: 1, KernelFrameCount: 1, UserFrameCount: 2}
	copy(header.ThreadName[:], "ab\x00nger-name")
	words := [4]uint64{1, 2, 3, 4}
	var r Record
	require.NoError(t, r.decode(append(bytesOf(&header), bytesOf(&words)...)))
	assert.Equal(t, [16]byte{'a', 'b'}, r.Sample.ThreadName)
	assert.Equal(t, [][]uint64{{2}, {3, 4}}, [][]uint64{r.Sample.Kernel, r.Sample.User})
}

func FuzzDecode(f *testing.F) {
	f.Add(append(bytesOf(&kernelSampleHeader{UserFrameCount: 1}), make([]byte, 8)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Record
		if r.decode(append([]byte(nil), data...)) == nil && r.Kind == Sampled {
			require.Len(t, data, sampleHeaderSize+8*(len(r.Sample.Cgroups)+len(r.Sample.Kernel)+len(r.Sample.User)))
		}
	})
}
