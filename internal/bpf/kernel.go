//go:build linux && (amd64 || arm64)

package bpf

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
)

// Kernel is what the programs can do on a kernel.
type Kernel struct {
	// ReadsUserMemory is false where that could deadlock in the perf interrupt. The programs then
	// run in safe mode: they copy no stacks, and have the kernel follow frame pointers.
	ReadsUserMemory bool
	// HasTaskRegisters is true of the helper bpf_task_pt_regs, from Linux 5.15.
	HasTaskRegisters bool
}

// DetectKernel describes the running kernel.
func DetectKernel() Kernel {
	return Kernel{ReadsUserMemory: !NeedsSafeMode(), HasTaskRegisters: hasHelper(ebpf.PerfEvent, asm.FnTaskPtRegs)}
}

// NeedsSafeMode reports whether reading user memory from the perf interrupt
// could deadlock this kernel. It goes by the version, since a probe could hang the node.
func NeedsSafeMode() bool {
	code, err := features.LinuxVersionCode()
	return err != nil || mayDeadlock(code)
}

// From Linux 5.19, hardened usercopy took vmap_area_lock inside
// copy_from_user_nofault. Commit d319f344561d fixed it in 6.4, and reached 6.3.10 and 6.1.36.
func mayDeadlock(code uint32) bool {
	return version(5, 19, 0) <= code && code < version(6, 1, 36) || version(6, 2, 0) <= code && code < version(6, 3, 10)
}

func version(major, minor, patch uint32) uint32 { return major<<16 | minor<<8 | patch }
