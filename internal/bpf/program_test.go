//go:build linux && (amd64 || arm64)

package bpf

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheKernelsThatGetSafeMode(t *testing.T) {
	for v, want := range map[[3]uint32]bool{
		{5, 10, 200}: false, {5, 18, 19}: false, {5, 19, 0}: true, {6, 0, 19}: true, {6, 1, 35}: true, {6, 1, 36}: false,
		{6, 1, 255}: false, {6, 2, 16}: true, {6, 3, 9}: true, {6, 3, 10}: false, {6, 4, 0}: false, {7, 0, 0}: false,
	} {
		assert.Equal(t, want, mayDeadlock(version(v[0], v[1], v[2])), "%v", v)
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
			require.GreaterOrEqual(t, len(data), sampleHeaderSize+len(r.Sample.Stacks[0].Data)+len(r.Sample.Stacks[1].Data)+8*(len(r.Sample.Cgroups)+len(r.Sample.Kernel)+len(r.Sample.User)))
		}
	})
}
