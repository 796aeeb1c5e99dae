//go:build linux && (amd64 || arm64)

package bpf

import (
	"fmt"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// PopulationHook holds the programs at the tracepoint cgroup_notify_populated, and takes them off where that would
// hurt the machine. While anything is attached there, the kernel spells out the path of each cgroup that a fork or an
// exit fills or empties, with interrupts off and all other forks waiting. That takes the cube of the depth:
// 2 ms at 128 levels, and any tenant with a delegated cgroup can make thousands.
//
// It begins paused, and is safe for concurrent use.
type PopulationHook struct {
	// deepCgroups counts the cgroups that have been made past MaxCgroupDepth.
	deepCgroups *ebpf.Variable

	mu       sync.Mutex
	deepSeen uint64
	running  bool
	// links has nil for each program while the hook is paused.
	links map[*ebpf.Program]link.Link
}

// Paused reports whether cgroups now fill and empty unreported.
func (h *PopulationHook) Paused() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.running
}

// PauseIfTooDeep pauses if a cgroup that is too deep has been made since the last call. Making one wakes the ring's reader.
func (h *PopulationHook) PauseIfTooDeep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if made := h.deepMade(); made != h.deepSeen {
		h.deepSeen = made
		h.pause()
	}
}

// Resume ends a pause if isShallow finds no cgroup that is too deep, and none is made meanwhile.
// isShallow is told whether one has ever been made.
func (h *PopulationHook) Resume(isShallow func(anyMade bool) bool) error {
	before := h.deepMade()
	if !h.Paused() || !isShallow(before > 0) {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running || h.deepMade() != before {
		return nil
	}
	h.deepSeen, h.running = before, true
	for program := range h.links {
		if err := h.attach(program); err != nil {
			h.pause()
			return err
		}
	}
	return nil
}

func (h *PopulationHook) deepMade() (made uint64) {
	_ = h.deepCgroups.Get(&made) // it is mapped, so only a wrong size could fail
	return made
}

func (h *PopulationHook) pause() {
	h.running = false
	for program := range h.links {
		_ = h.detach(program) // nothing more can be done about a descriptor that will not close
	}
}

func (h *PopulationHook) attach(program *ebpf.Program) error {
	attached, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: "cgroup_notify_populated", Program: program})
	if err != nil {
		return fmt.Errorf("cannot attach to the cgroup_notify_populated tracepoint: %w", err)
	}
	h.links[program] = attached
	return nil
}

func (h *PopulationHook) detach(program *ebpf.Program) error {
	attached := h.links[program]
	if attached == nil {
		return nil
	}
	h.links[program] = nil
	return attached.Close()
}

// hook runs a program whenever the hook is not paused.
func (cs *closers) hook(h *PopulationHook, program *ebpf.Program) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.running {
		h.links[program] = nil
	} else if err := h.attach(program); err != nil {
		return err
	}
	*cs = append(*cs, hookedProgram{h, program})
	return nil
}

type hookedProgram struct {
	hook    *PopulationHook
	program *ebpf.Program
}

func (p hookedProgram) Close() error {
	p.hook.mu.Lock()
	defer p.hook.mu.Unlock()
	defer delete(p.hook.links, p.program)
	return p.hook.detach(p.program)
}
