package objfile

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// VDSO returns the agent's own vDSO, which is that of every 64-bit process.
var VDSO = sync.OnceValues(func() (*File, error) {
	const (
		atSysinfoEhdr = 33
		maxSize       = 64 << 10
	)
	vector, err := unix.Auxv()
	if err != nil {
		return nil, fmt.Errorf("cannot find the vDSO: %w", err)
	}
	for _, entry := range vector {
		if entry[0] != atSysinfoEhdr {
			continue
		}
		memory, err := os.Open("/proc/self/mem")
		if err != nil {
			return nil, fmt.Errorf("cannot read the vDSO: %w", err)
		}
		defer memory.Close()
		image := make([]byte, maxSize)
		n, _ := memory.ReadAt(image, int64(entry[1])) // it stops at the first unmapped page
		return NewFile(bytes.NewReader(image[:n]), int64(vdsoSize(image[:n])))
	}
	return nil, errors.New("this kernel has no vDSO")
})

// vdsoSize is where the section headers end, which come last. What follows is other memory.
func vdsoSize(image []byte) uint64 {
	f := Fields{Data: image, WordSize: 8}
	f.Skip(0x28)
	sectionsAt := f.Word()
	f.Skip(10)
	return min(sectionsAt+f.Uint(2)*f.Uint(2), uint64(len(image)))
}
