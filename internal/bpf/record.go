//go:build linux && (amd64 || arm64)

package bpf

import (
	"bytes"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/cgroup"
)

// Kind says which part of a Record is filled in.
type Kind uint32

// The kinds of record.
const (
	Sampled       = Kind(kernelRecordKindRECORD_SAMPLE)
	CgroupCreated = Kind(kernelRecordKindRECORD_CGROUP_CREATED)
	CgroupRemoved = Kind(kernelRecordKindRECORD_CGROUP_REMOVED)
)

// Record is one report from the kernel.
type Record struct {
	Kind   Kind
	Sample Sample
	Cgroup cgroup.Entry
}

// Sample is one stack. Its slices are valid until the next Read.
type Sample struct {
	// Time and StartTime are on the kernel's monotonic clock.
	Time, StartTime uint64
	// Period is how much of the event the sample stands for.
	Period    uint64
	PolicyKey uint64
	// PID and TID are zero for a task outside the agent's pid namespace.
	PID, TID  uint32
	ExecCount uint32
	// NewProgram marks the first sample in a while of a young process of this
	// program. Later ones may be read only after their processes have ended.
	NewProgram bool
	// ThreadName is padded with zeros.
	ThreadName [16]byte
	Cgroups    []cgroup.ID
	// Kernel and User list the leaf first.
	Kernel, User []uint64
}

// Read fills in the next record, and reports false if there is none yet.
func (p *Program) Read(r *Record) (bool, error) {
	if p.ring.AvailableBytes() == 0 {
		return false, nil
	}
	if err := p.ring.ReadInto(&p.buffer); err != nil {
		return false, fmt.Errorf("cannot read the sample ring: %w", err)
	}
	return true, r.decode(p.buffer.RawSample)
}

// sampleHeaderSize is less than the size of a cgroup event too.
const sampleHeaderSize = int(unsafe.Sizeof(kernelSampleHeader{}))

func (r *Record) decode(data []byte) error {
	if len(data) < sampleHeaderSize {
		return fmt.Errorf("BPF record of %d bytes is too short", len(data))
	}
	var header kernelSampleHeader
	copy(bytesOf(&header), data)
	r.Kind = Kind(header.Kind)
	if r.Kind != Sampled {
		var event kernelCgroupEvent
		copy(bytesOf(&event), data)
		r.Cgroup = cgroup.Entry{ID: cgroup.ID(event.Id), Parent: cgroup.ID(event.Parent), Name: unix.ByteSliceToString(event.Name[:])}
		return nil
	}

	kernelAt := int(header.CgroupCount)
	userAt := kernelAt + int(header.KernelFrameCount)
	end := userAt + int(header.UserFrameCount)
	body := data[sampleHeaderSize:]
	if len(body) != end*8 {
		return fmt.Errorf("BPF sample of %d words has %d bytes", end, len(body))
	}
	first := unsafe.Pointer(unsafe.SliceData(body))
	words := unsafe.Slice((*uint64)(first), end)
	r.Sample = Sample{
		Time: header.Time, StartTime: header.StartTime, Period: header.Period, PolicyKey: header.PolicyKey,
		PID: header.Pid, TID: header.Tid, ExecCount: header.ExecCount, NewProgram: header.NewProgram != 0,
		Cgroups: unsafe.Slice((*cgroup.ID)(first), kernelAt), Kernel: words[kernelAt:userAt], User: words[userAt:],
	}
	// Some kernels leave the end of an earlier, longer name after the terminator.
	name, _, _ := bytes.Cut(header.ThreadName[:], []byte{0})
	copy(r.Sample.ThreadName[:], name)
	return nil
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
