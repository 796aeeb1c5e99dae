//go:build linux && (amd64 || arm64)

package bpf

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/rlimit"
	"golang.org/x/sys/unix"
)

func load(spec *ebpf.CollectionSpec, into any) error {
	// Only kernels before 5.11 charge maps to this limit, and it may be high enough already.
	limitErr := rlimit.RemoveMemlock()
	err := spec.LoadAndAssign(into, nil)
	if limitErr != nil && errors.Is(err, unix.EPERM) {
		err = fmt.Errorf("%w (RLIMIT_MEMLOCK could not be raised: before Linux 5.11, grant CAP_SYS_RESOURCE)", err)
	}
	if err != nil {
		return fmt.Errorf("cannot load the BPF programs: %w", err)
	}
	return nil
}

// closers is what has been loaded and attached, in that order.
type closers []io.Closer

// attach runs programs at the raw tracepoints that they are listed under.
func (cs *closers) attach(programs map[string]*ebpf.Program) error {
	for name, program := range programs {
		var attached link.Link
		var err error
		if program.Type() == ebpf.Tracing {
			attached, err = link.AttachTracing(link.TracingOptions{Program: program})
		} else {
			attached, err = link.AttachRawTracepoint(link.RawTracepointOptions{Name: name, Program: program})
		}
		if err != nil {
			return fmt.Errorf("cannot attach to the %s tracepoint: %w", name, err)
		}
		*cs = append(*cs, attached)
	}
	return nil
}

func (cs *closers) close() {
	for _, c := range slices.Backward(*cs) {
		_ = c.Close() // nothing more can be done about a descriptor that will not close
	}
	*cs = nil
}
