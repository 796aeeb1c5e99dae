//go:build linux && (amd64 || arm64)

package stacks

import (
	"sync"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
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

// linkNewRuntimes keeps the verifier's time off the reader. It is spent once for each runtime, and no lower rate would save it, so it is not metered.
func (u *Unwinder) linkNewRuntimes() {
	if !u.linker.due {
		return
	}
	u.linker.due = false
	u.linker.running.Go(func() {
		if err := u.linker.Link(); err != nil {
			u.options.Lock.Lock()
			defer u.options.Lock.Unlock()
			u.options.Fail(err)
		}
	})
}
