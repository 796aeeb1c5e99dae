//go:build linux && (amd64 || arm64)

package watch

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// The guard on depth is only for kernels that take no fentry programs. See bpf.PopulationTracepoint.

func (w *Watcher) paused() bool { return w.kernel.Tracepoint != nil && !w.kernel.Tracepoint.Attached() }

func (w *Watcher) leaveTracepoint() {
	w.sawTooDeep = true
	if w.kernel.Tracepoint != nil {
		_ = w.kernel.Tracepoint.Close() // nothing more can be done about a descriptor that will not close
	}
}

// guardDepth attaches the tracepoint if no cgroup is too deep for it. One that is made meanwhile detaches it again.
func (w *Watcher) guardDepth() error {
	if w.closed || !w.paused() {
		return nil
	}
	// Every hierarchy counts, also one that defines no targets.
	mounts, err := cgroup.FindMounts(w.options.Root)
	if err != nil {
		mounts = w.options.Discovery.Mounts()
	}
	// One that was made outside the mounted part of the tree cannot be seen to go.
	if w.sawTooDeep && !mounts.IsWhole() || mounts.IsDeeperThan(bpf.MaxCgroupDepth) {
		return nil
	}
	return w.kernel.Tracepoint.Attach()
}
