//go:build linux && (amd64 || arm64)

package bpf

import (
	"fmt"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// partLoader loads an object's programs a few at a time, so that a kernel may refuse some. All share the first part's maps.
type partLoader struct {
	spec    *ebpf.CollectionSpec
	options ebpf.CollectionOptions
}

func (l *partLoader) load(into *closers, programs []string) (part *ebpf.Collection, err error) {
	spec := *l.spec
	spec.Programs = map[string]*ebpf.ProgramSpec{}
	for _, name := range programs {
		spec.Programs[name] = l.spec.Programs[name]
	}
	if l.options.MapReplacements != nil {
		spec.Variables = nil // the first part has them
	}
	err = withMemlock(func() (err error) {
		part, err = ebpf.NewCollectionWithOptions(&spec, l.options)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot load the BPF programs: %w", err)
	}
	*into = append(*into, partCloser{part})
	if l.options.MapReplacements == nil {
		l.options.MapReplacements = part.Maps
	}
	return part, nil
}

// start loads programs, and attaches each where its section says.
func (l *partLoader) start(into *closers, programs []string) (*ebpf.Collection, error) {
	part, err := l.load(into, programs)
	if err != nil {
		return nil, err
	}
	for _, name := range programs {
		hook := l.spec.Programs[name].AttachTo
		attached, err := attachTo(hook, part.Programs[name])
		if err != nil {
			return nil, err
		}
		*into = append(*into, attached)
	}
	return part, nil
}

func attachTo(hook string, program *ebpf.Program) (attached link.Link, err error) {
	if program.Type() == ebpf.Tracing {
		attached, err = link.AttachTracing(link.TracingOptions{Program: program})
	} else {
		attached, err = link.AttachRawTracepoint(link.RawTracepointOptions{Name: hook, Program: program})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot attach to %s: %w", hook, err)
	}
	return attached, nil
}

type partCloser struct{ part *ebpf.Collection }

func (c partCloser) Close() error {
	c.part.Close()
	return nil
}
