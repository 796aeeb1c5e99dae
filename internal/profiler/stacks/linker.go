//go:build linux && (amd64 || arm64)

package stacks

import (
	"sync"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

// linker is the BPF programs, which it links with each runtime that is first seen.
type linker struct {
	*bpf.Program
	due     bool
	running sync.WaitGroup
}

// AddRuntime implements language.Kernel.
func (l *linker) AddRuntime(r *bpf.Runtime) (int, error) {
	number, added, err := l.Program.AddRuntime(r)
	l.due = l.due || added
	return number, err
}

// linkNewRuntimes keeps the verifier's time off the reader.
func (u *Unwinder) linkNewRuntimes() {
	if !u.linker.due {
		return
	}
	u.linker.due = false
	u.linker.running.Go(func() {
		var err error
		u.options.Meter.AddFixed(guard.CPUTime(func() { err = u.linker.Link() }))
		if err != nil {
			u.options.Lock.Lock()
			defer u.options.Lock.Unlock()
			u.options.Fail(err)
		}
	})
}
