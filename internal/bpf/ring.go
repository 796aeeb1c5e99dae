//go:build linux && (amd64 || arm64)

package bpf

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// ring reads a BPF ring buffer in place. ringbuf.Reader copies each record, and
// a sample's record is up to 260 KiB, of which unwinding reads a few words a frame.
type ring struct {
	consumerPage, producerPages []byte
	consumer, producer          *uint64
	// data is mapped twice over, so that no record wraps.
	data     []byte
	position uint64
}

func mapRing(m *ebpf.Map) (*ring, error) {
	page := os.Getpagesize()
	consumer, err := unix.Mmap(m.FD(), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	producer, err := unix.Mmap(m.FD(), int64(page), page+2*int(m.MaxEntries()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(consumer))
	}
	return &ring{
		consumerPage: consumer, producerPages: producer, data: producer[page:],
		consumer: (*uint64)(unsafe.Pointer(&consumer[0])), producer: (*uint64)(unsafe.Pointer(&producer[0])),
	}, nil
}

// next gives the previous record back to the kernel, and returns the next one, or nil.
func (r *ring) next() []byte {
	atomic.StoreUint64(r.consumer, r.position)
	if r.position == atomic.LoadUint64(r.producer) {
		return nil
	}
	record := r.data[r.position%uint64(len(r.data)/2):]
	size := atomic.LoadUint32((*uint32)(unsafe.Pointer(&record[0])))
	// A program is still writing it, with interrupts off. Older samples may lie behind it, so wait.
	for size&unix.BPF_RINGBUF_BUSY_BIT != 0 {
		size = atomic.LoadUint32((*uint32)(unsafe.Pointer(&record[0])))
	}
	r.position += uint64(unix.BPF_RINGBUF_HDR_SZ+size+7) &^ 7
	return record[unix.BPF_RINGBUF_HDR_SZ:][:size]
}

func (r *ring) Close() error {
	return errors.Join(unix.Munmap(r.consumerPage), unix.Munmap(r.producerPages))
}
