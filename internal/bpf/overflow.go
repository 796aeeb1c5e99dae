//go:build linux && (amd64 || arm64)

package bpf

import (
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// overflowPage is the kernel's note of when the ring was full. It is mapped, so reading it takes no system call.
type overflowPage []byte

func mapOverflow(m *ebpf.Map) (overflowPage, error) {
	return unix.Mmap(m.FD(), 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func (page overflowPage) Close() error { return unix.Munmap(page) }

// TakeOverflow returns the times of the first and the last sample that found the ring
// full since it last returned any. It reports false if none had done so by the given time.
func (p *Program) TakeOverflow(by uint64) (first, last uint64, ok bool) {
	overflow := (*kernelOverflow)(unsafe.Pointer(&p.overflow[0]))
	last = atomic.LoadUint64(&overflow.Last)
	if last <= overflow.Acknowledged {
		return 0, 0, false
	}
	// A loss that raced with the last call has left First as it was.
	first = min(max(atomic.LoadUint64(&overflow.First), overflow.Acknowledged), last)
	if first > by {
		return 0, 0, false
	}
	atomic.StoreUint64(&overflow.Acknowledged, last)
	return first, last, true
}
