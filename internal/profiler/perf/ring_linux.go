package perf

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// largestRecord is a mapping with the longest path, after a notice of loss.
const largestRecord = unix.PathMax + 128

// ring is one CPU's buffer of side-band records.
type ring struct {
	memory  []byte
	control *unix.PerfEventMmapPage
	data    []byte
	joined  []byte // for a record that wraps around the end
	// lastTime is that of the last record read, or of the opening.
	lastTime uint64
	paths    recentPaths
}

func mapRing(fd, ringBytes int) (*ring, error) {
	page := os.Getpagesize()
	memory, err := unix.Mmap(fd, 0, page+ringBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	control := (*unix.PerfEventMmapPage)(unsafe.Pointer(&memory[0]))
	return &ring{memory: memory, control: control, data: memory[page:], lastTime: Now()}, nil
}

// read appends the waiting records. The kernel reports a loss only with the
// next record that fits, too late for the samples in between, so a ring found
// without room for another record counts as a gap at once.
func (r *ring) read(records []Record) []Record {
	size, first := uint64(len(r.data)), r.control.Data_tail
	head := atomic.LoadUint64(&r.control.Data_head)
	if head == first {
		return records
	}
	for tail := first; tail < head; {
		at := tail % size
		length := uint64(native.Uint16(r.data[at+6:]))
		if length < headerSize+timeSize {
			break
		}
		data := r.data[at:min(at+length, size)]
		if at+length > size {
			r.joined = append(append(r.joined[:0], data...), r.data[:at+length-size]...)
			data = r.joined
		}
		r.lastTime = native.Uint64(data[length-timeSize:])
		if record, ok := parseRecord(data, &r.paths); ok {
			records = append(records, record)
		}
		tail += length
	}
	atomic.StoreUint64(&r.control.Data_tail, head)
	if atomic.LoadUint64(&r.control.Data_head)-first > size-largestRecord {
		records = append(records, Record{Kind: Gap, Time: r.lastTime, Until: Now()})
	}
	return records
}

// skip throws the waiting records away.
func (r *ring) skip() {
	atomic.StoreUint64(&r.control.Data_tail, atomic.LoadUint64(&r.control.Data_head))
	r.lastTime = Now()
}

func (r *ring) close() { _ = unix.Munmap(r.memory) }
