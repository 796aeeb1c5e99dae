//go:build linux && (amd64 || arm64)

package bpf

import "github.com/cilium/ebpf"

// MaxSleepers is how many sampled threads can be off the CPU at once.
const MaxSleepers = 4096

// Sleep is a sampled thread's time off the CPU, on the kernel's monotonic clock.
type Sleep struct {
	// Sleeper names the thread until the sleep ends.
	Sleeper uint64
	// Woke is when it became runnable, and End when it ran. Each is zero until then.
	Start, Woke, End uint64
}

// StartOffCPU starts the off-CPU samplers, if there are any.
func (p *Program) StartOffCPU() error {
	if p.enterSwitch == nil {
		return nil
	}
	// In this order, so that no sampled sleep misses its waking.
	if err := p.offCPU.attach(map[string]*ebpf.Program{"sched_wakeup": p.taskWoken}); err != nil {
		return err
	}
	return p.offCPU.attach(map[string]*ebpf.Program{"sched_switch": p.enterSwitch})
}

// StopOffCPU stops them.
func (p *Program) StopOffCPU() { p.offCPU.close() }

// Ongoing returns a thread's sampled sleep, if it is in one.
func (p *Program) Ongoing(sleeper uint64) (Sleep, bool) {
	var sleep kernelSleep
	err := p.objects.Sleepers.Lookup(sleeper, &sleep)
	return Sleep{Sleeper: sleeper, Start: sleep.Start, Woke: sleep.Woke}, err == nil
}

// Unfollow frees a sleeper's place, unless it has begun another sleep. Its end is then not reported.
func (p *Program) Unfollow(sleeper, start uint64) {
	if sleep, ok := p.Ongoing(sleeper); ok && sleep.Start == start {
		_ = p.objects.Sleepers.Delete(sleeper) // it may just have resumed
	}
}
