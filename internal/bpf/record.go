//go:build linux && (amd64 || arm64)

package bpf

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// Kind says which part of a Record is filled in.
type Kind uint32

// The kinds of record.
const (
	Sampled           = Kind(kernelRecordKindRECORD_SAMPLE)
	CgroupCreated     = Kind(kernelRecordKindRECORD_CGROUP_CREATED)
	CgroupRemoved     = Kind(kernelRecordKindRECORD_CGROUP_REMOVED)
	Resumed           = Kind(kernelRecordKindRECORD_RESUMED)
	PopulationChanged = Kind(kernelRecordKindRECORD_POPULATION)
	LedgerClosed      = Kind(kernelRecordKindRECORD_LEDGER_CLOSED)
)

// MaxListedFrames is where the kernel cuts a stack that it walks itself.
const MaxListedFrames = 127

// Record is one report from the kernel.
type Record struct {
	Kind       Kind
	Sample     Sample
	Cgroup     cgroup.Entry
	Sleep      Sleep
	Population Population
	Ledger     Ledger
}

// Time is when it happened, on the kernel's monotonic clock, or zero for a kind that does not say.
func (r *Record) Time() uint64 {
	switch r.Kind {
	case Sampled:
		return r.Sample.Time
	case Resumed:
		return r.Sleep.End
	case PopulationChanged:
		return r.Population.Time
	case LedgerClosed:
		return r.Ledger.Time
	default:
		return 0
	}
}

// Population says that a cgroup, with its descendants, has got its first task or has lost its last.
type Population struct {
	Cgroup    cgroup.ID
	Populated bool
	Time      uint64
}

// Sample is one stack. Its slices are valid until the next Read.
type Sample struct {
	// Time and StartTime are on the kernel's monotonic clock.
	Time, StartTime uint64
	// Sampler is an index into Options.Samplers.
	Sampler int
	// Weight is how much of the event the sample stands for. Off the CPU it is how many sleeps, in SleepWeightUnit.
	Weight uint64
	// Sleeper is set off the CPU, where Time is the start of a Sleep.
	Sleeper uint64
	// Ledger is when the thread's Ledger was opened, which is Time if this sample opened it, or zero if it has none.
	Ledger uint64
	// Cutoff is the length past which the sleep is too unusual to stand for others.
	Cutoff    uint64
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
	// Kernel lists the leaf first. So does User, which the kernel walks by frame
	// pointer only where it copies no stack: in safe mode, and for 32-bit code.
	Kernel, User []uint64

	// Registers is the user's struct pt_regs, if Stacks[0] has data.
	Registers []uint64
	// Stacks holds the stack in use, and the one that a signal or the Go runtime switched from.
	Stacks     [2]Stack
	ProcessKey uint64
	// Hints are those that the stacks were found with.
	Hints Hints
	Extras
}

// HasUserStack is false for a kernel thread, and for a process in exec or exit.
func (s *Sample) HasUserStack() bool { return len(s.User) > 0 || len(s.Stacks[0].Data) > 0 }

// RedZone is how far below its stack pointer a Stack starts.
const RedZone = 128

// Stack is a copy of user memory. It must never be stored, logged or exported.
// Pages that could not be read are zero.
type Stack struct {
	Start uint64
	Data  []byte
	End   StackEnd
}

// StackEnd says what is known about where a copy ends.
type StackEnd uint32

// The ends. A guessed end is also that of a stack cut at the limit.
const (
	AtTop            = StackEnd(kernelStackEndSTACK_END_TOP)
	AtStartOfProcess = StackEnd(kernelStackEndSTACK_END_START_OF_PROCESS)
	Guessed          = StackEnd(kernelStackEndSTACK_END_GUESSED)
)

// Hints help the kernel to find a process's stacks.
type Hints struct {
	RunsGo bool
	// GoroutineOffset is where the running goroutine is kept, from the thread pointer, or zero for in its register.
	GoroutineOffset int32
	// DeepStacks makes it copy as much as it may of a stack whose top it cannot find.
	DeepStacks bool
	// LabelsOffset is where a goroutine keeps its pprof labels, or zero to leave them.
	LabelsOffset uint16
	LabelsInMap  bool
	// Python is zero in a process that runs none.
	Python PythonLayout
}

// Load reads a word from the copies of the stacks.
func (s *Sample) Load(address uint64) (word uint64, copied bool) {
	for _, stack := range s.Stacks {
		if len(stack.Data) >= 8 && address-stack.Start <= uint64(len(stack.Data)-8) {
			return binary.LittleEndian.Uint64(stack.Data[address-stack.Start:]), true
		}
	}
	return 0, false
}

// Read fills in the next record, and reports false if there is none yet.
func (p *Program) Read(r *Record) (bool, error) {
	data := p.ring.next()
	if data == nil {
		return false, nil
	}
	return true, r.decode(data)
}

// sampleHeaderSize is less than the size of a cgroup event too.
const sampleHeaderSize = int(unsafe.Sizeof(kernelSampleHeader{}))

// decode takes data that is aligned to eight bytes, and copies none of a sample's.
func (r *Record) decode(data []byte) error {
	var population kernelPopulation
	if copy(bytesOf(&population), data) == len(bytesOf(&population)) && Kind(population.Kind) == PopulationChanged {
		r.Kind = PopulationChanged
		r.Population = Population{Cgroup: cgroup.ID(population.Id), Populated: population.Populated != 0, Time: population.Time}
		return nil
	}
	var closing kernelLedgerClosing
	if copy(bytesOf(&closing), data) == len(bytesOf(&closing)) && Kind(closing.Kind) == LedgerClosed {
		r.Kind, r.Ledger = LedgerClosed, ledgerOf(closing.Sleeper, closing.Time, &closing.Ledger)
		return nil
	}
	var resumption kernelResumption
	if copy(bytesOf(&resumption), data) == len(bytesOf(&resumption)) && Kind(resumption.Kind) == Resumed {
		r.Kind, r.Sleep = Resumed, Sleep{Sleeper: resumption.Sleeper, Start: resumption.Sleep.Start, Woke: resumption.Sleep.Woke, End: resumption.End}
		return nil
	}
	if len(data) <= sampleHeaderSize {
		return fmt.Errorf("BPF record of %d bytes is too short", len(data))
	}
	header := (*kernelSampleHeader)(unsafe.Pointer(&data[0]))
	r.Kind = Kind(header.Kind)
	if r.Kind != Sampled {
		var event kernelCgroupEvent
		copy(bytesOf(&event), data)
		r.Cgroup = cgroup.Entry{ID: cgroup.ID(event.Id), Parent: cgroup.ID(event.Parent), Name: unix.ByteSliceToString(event.Name[:])}
		return nil
	}

	kernelAt := int(header.CgroupCount)
	userAt := kernelAt + int(header.KernelFrameCount)
	extrasAt := userAt + int(header.UserFrameCount)
	end := extrasAt + int(header.ExtraWords)
	body := data[sampleHeaderSize:]
	if needed := 8*end + int(header.Segments[0].Size) + int(header.Segments[1].Size); len(body) < needed {
		return fmt.Errorf("BPF sample needs %d bytes and has %d", needed, len(body))
	}
	words := unsafe.Slice((*uint64)(unsafe.Pointer(&body[0])), end)
	r.Sample = Sample{
		Time: header.Time, StartTime: header.StartTime, Sampler: int(header.Sampler), Weight: header.Weight, Sleeper: header.Sleeper, PolicyKey: header.PolicyKey,
		Ledger: header.Ledger, Cutoff: header.Cutoff,
		PID: header.Pid, TID: header.Tid, ExecCount: header.ExecCount, NewProgram: header.NewProgram != 0,
		Cgroups: unsafe.Slice((*cgroup.ID)(unsafe.Pointer(&body[0])), kernelAt), Kernel: words[kernelAt:userAt], User: words[userAt:extrasAt],
		Registers: header.Registers[:], ProcessKey: header.ProcessKey,
		Hints: Hints{
			RunsGo: header.Hints.RunsGo != 0, GoroutineOffset: header.Hints.GoroutineOffset, DeepStacks: header.Hints.DeepStacks != 0,
			LabelsOffset: header.Hints.LabelsOffset, LabelsInMap: header.Hints.LabelsInMap != 0, Python: header.Hints.Python,
		},
		Extras: extrasOf(header, words[extrasAt:]),
	}
	body = body[8*end:]
	for i, segment := range header.Segments {
		r.Sample.Stacks[i] = Stack{Start: segment.Start, Data: body[:segment.Size], End: StackEnd(segment.End)}
		body = body[segment.Size:]
	}
	// Some kernels leave the end of an earlier, longer name after the terminator.
	name, _, _ := bytes.Cut(header.ThreadName[:], []byte{0})
	copy(r.Sample.ThreadName[:], name)
	return nil
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
