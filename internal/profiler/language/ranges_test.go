//go:build linux && (amd64 || arm64)

package language

import (
	"os"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestRangesAreReadPastThoseThatAreNotMapped(t *testing.T) {
	source, err := unix.Mmap(-1, 0, 3*maxRanges, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(source)) }()
	unmapped := func(i int) bool { return i == 0 || i == 7 || i == 8 || i == len(source)-1 }
	ranges := make([]Range, len(source))
	for i := range source {
		source[i] = byte(i%255 + 1)
		ranges[i] = Range{Address: uint64(uintptr(unsafe.Pointer(&source[i]))), Into: make([]byte, 1)}
		if unmapped(i) {
			ranges[i].Address = 8
		}
	}
	const endedThread = 1 << 30
	require.NoError(t, RangesOf(endedThread, uint32(os.Getpid()))(ranges))
	for i, r := range ranges {
		require.Equal(t, unmapped(i), r.Unmapped, i)
		require.Equal(t, !unmapped(i), r.Into[0] == source[i], i)
	}
	require.ErrorIs(t, RangesOf(endedThread, endedThread)(ranges), unix.ESRCH)
}
