//go:build linux && (amd64 || arm64)

package bpf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

const (
	// MaxPolicies is how many policies the kernel holds. Cgroups past it are filtered in user space.
	MaxPolicies = 8192
	// MaxHints is how many processes can have Hints.
	MaxHints = 4096
)

// Policy says what the kernel does with a cgroup's samples.
type Policy uint32

// The policies. SkipSubtree also covers descendants that have none of their own.
const (
	Keep        = Policy(kernelPolicyPOLICY_SAMPLE)
	Skip        = Policy(kernelPolicyPOLICY_SKIP)
	SkipSubtree = Policy(kernelPolicyPOLICY_SKIP_SUBTREE)
)

// firstPIDNamespace is the inode that the kernel reserves for it (PROC_PID_INIT_INO).
const firstPIDNamespace = 0xEFFFFFFC

// Options configure Load.
type Options struct {
	// CgroupV1 makes samples carry a task's v1 cgroups, and not its v2 cgroup.
	CgroupV1 bool
	// RingBytes is a power of two.
	RingBytes int
	// SafeMode copies no stacks, and has the kernel follow frame pointers. Load
	// turns it on by itself where NeedsSafeMode says so.
	SafeMode bool
	// OldKernel does without the helpers that Linux 5.10 lacks, even where they exist.
	OldKernel bool
}

// Program is the loaded programs, with their maps. It is not safe for concurrent use.
type Program struct {
	objects kernelObjects
	ring    *ring
	closers []io.Closer
}

// Load loads the programs and starts reporting cgroups. Samples come once
// SamplerFD is attached to a perf event.
func Load(options Options) (_ *Program, err error) {
	spec, err := configure(options)
	if err != nil {
		return nil, err
	}
	// Only kernels before 5.11 charge maps to this limit, and it may be high enough already.
	limitErr := rlimit.RemoveMemlock()

	p := &Program{}
	if err := spec.LoadAndAssign(&p.objects, nil); err != nil {
		if limitErr != nil && errors.Is(err, unix.EPERM) {
			err = fmt.Errorf("%w (RLIMIT_MEMLOCK could not be raised: before Linux 5.11, grant CAP_SYS_RESOURCE)", err)
		}
		return nil, fmt.Errorf("cannot load the BPF programs: %w", err)
	}
	p.closers = append(p.closers, &p.objects)
	defer func() {
		if err != nil {
			p.Close()
		}
	}()

	if p.ring, err = mapRing(p.objects.Records); err != nil {
		return nil, fmt.Errorf("cannot map the sample ring: %w", err)
	}
	p.closers = append(p.closers, p.ring)
	for name, program := range map[string]*ebpf.Program{
		"cgroup_mkdir": p.objects.CgroupCreated,
		"cgroup_rmdir": p.objects.CgroupRemoved,
	} {
		attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: name, Program: program})
		if err != nil {
			return nil, fmt.Errorf("cannot attach to the %s tracepoint: %w", name, err)
		}
		p.closers = append(p.closers, attached)
	}
	return p, nil
}

func configure(options Options) (*ebpf.CollectionSpec, error) {
	var namespace unix.Stat_t
	if err := unix.Stat("/proc/self/ns/pid", &namespace); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("cannot identify the pid namespace: %w", err)
	}
	if namespace.Ino == firstPIDNamespace {
		namespace.Ino = 0
	}
	spec, err := loadKernel()
	if err != nil {
		return nil, err
	}
	spec.Maps["records"].MaxEntries = uint32(max(options.RingBytes, os.Getpagesize()))
	spec.Maps["policies"].MaxEntries = MaxPolicies
	spec.Maps["process_hints"].MaxEntries = MaxHints
	hasTaskRegisters := features.HaveProgramHelper(ebpf.PerfEvent, asm.FnTaskPtRegs) == nil
	return spec, errors.Join(
		spec.Variables["safe_mode"].Set(options.SafeMode || NeedsSafeMode()),
		spec.Variables["has_task_registers"].Set(hasTaskRegisters && !options.OldKernel),
		spec.Variables["cgroup_v1"].Set(options.CgroupV1),
		spec.Variables["pid_namespace"].Set(uint32(namespace.Ino)),
	)
}

// SamplerFD is the program to attach to perf events.
func (p *Program) SamplerFD() int { return p.objects.TakeSample.FD() }

// WakeFD signals, edge-triggered, when records should be read without delay.
func (p *Program) WakeFD() int { return p.objects.Records.FD() }

// SetPolicy applies a policy to later samples with this Sample.PolicyKey.
func (p *Program) SetPolicy(key uint64, policy Policy) error {
	return p.objects.Policies.Put(key, uint32(policy))
}

// DeletePolicy frees a policy's place.
func (p *Program) DeletePolicy(key uint64) error { return p.objects.Policies.Delete(key) }

// SetHints applies hints to later samples with this Sample.ProcessKey.
func (p *Program) SetHints(key uint64, hints Hints) error {
	bit := map[bool]uint16{true: 1}
	return p.objects.ProcessHints.Put(key, kernelHints{GoroutineOffset: hints.GoroutineOffset, RunsGo: bit[hints.RunsGo], DeepStacks: bit[hints.DeepStacks]})
}

// DeleteHints frees a process's place.
func (p *Program) DeleteHints(key uint64) error { return p.objects.ProcessHints.Delete(key) }

// Losses counts the records that found the ring full, since Load.
type Losses struct {
	Samples, CgroupEvents uint64
}

// Losses reads the counters.
func (p *Program) Losses() (Losses, error) {
	samples, err1 := p.sum(kernelCounterCOUNTER_SAMPLES_LOST)
	events, err2 := p.sum(kernelCounterCOUNTER_CGROUP_EVENTS_LOST)
	return Losses{Samples: samples, CgroupEvents: events}, errors.Join(err1, err2)
}

func (p *Program) sum(counter kernelCounter) (total uint64, err error) {
	var perCPU []uint64
	if err := p.objects.Counters.Lookup(uint32(counter), &perCPU); err != nil {
		return 0, fmt.Errorf("cannot read the loss counters: %w", err)
	}
	for _, n := range perCPU {
		total += n
	}
	return total, nil
}

// Close detaches and unloads everything.
func (p *Program) Close() {
	for _, c := range slices.Backward(p.closers) {
		_ = c.Close() // nothing more can be done about a descriptor that will not close
	}
}
