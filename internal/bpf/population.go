//go:build linux && (amd64 || arm64)

package bpf

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
)

// hookPopulation attaches the fentry programs of c/population.h if it can, and otherwise loads the tracepoint's program.
func (w *Watch) hookPopulation(loader *partLoader, fentry bool) error {
	if fentry {
		var attempt closers
		if _, err := loader.start(&attempt, []string{"release_checked", "file_notified"}); err == nil {
			w.closers = append(w.closers, attempt...)
			return nil
		}
		attempt.close()
	}
	const name = "population_changed"
	part, err := loader.load(&w.closers, []string{name})
	if err != nil {
		return err
	}
	w.Tracepoint = &PopulationTracepoint{program: part.Programs[name]}
	w.closers = append(w.closers, w.Tracepoint)
	return nil
}

// PopulationTracepoint is the program at cgroup_notify_populated. It must be detached while any cgroup is deeper than
// MaxCgroupDepth: a fork there would hold up all others for milliseconds, with interrupts off.
type PopulationTracepoint struct {
	program *ebpf.Program
	link    link.Link
}

// Attached reports whether the program runs.
func (t *PopulationTracepoint) Attached() bool { return t.link != nil }

// Attach starts the program, which must not be running.
func (t *PopulationTracepoint) Attach() (err error) {
	t.link, err = attachTo("cgroup_notify_populated", t.program)
	return err
}

// Close detaches the program. It can be attached again.
func (t *PopulationTracepoint) Close() error {
	attached := t.link
	t.link = nil
	if attached == nil {
		return nil
	}
	return attached.Close()
}
