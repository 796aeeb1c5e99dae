package naming

import (
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target/identity"
)

// findSandboxes leaves out pods' pause containers. The API does not list them,
// and nor does it list a container that has only just started. But a pod's
// sandbox is its oldest container, and is still unlisted when a later one is.
func (d *Directory) findSandboxes() {
	type pod struct {
		oldest   *target.Target
		hasNamed bool
	}
	pods := map[string]pod{}
	for t, f := range d.targets {
		if f.subject.Pod == "" || t.Workload().OuterPod != t.Workload().Pod || t.Workload().Inner || f.subject.Attributes[identity.ContainerID] == "" {
			continue
		}
		_, named := d.lookup(f.subject.Key(ByContainer))
		if named && f.sandbox {
			f.sandbox = false
			d.describe(t, f)
		}
		p := pods[f.subject.Pod]
		// One that was gone before another came belonged to an earlier sandbox.
		if p.oldest == nil || p.oldest.Gone() && !t.Gone() || p.oldest.Gone() == t.Gone() && t.Older(p.oldest) {
			p.oldest = t
		}
		pods[f.subject.Pod] = pod{p.oldest, p.hasNamed || named}
	}
	for id, p := range pods {
		f := d.targets[p.oldest]
		if entry, _ := d.lookup(Key{ByPod, id}); entry.HasPause && !f.sandbox && !f.hostsPod && len(f.missing) > 0 && !f.missing[0].down &&
			(p.hasNamed || time.Since(p.oldest.Found()) >= Patience) {
			f.sandbox = true
			d.describe(p.oldest, f)
			if d.ctx.Err() == nil {
				d.running.Go(func() { d.checkSandbox(p.oldest, f) })
			}
		}
	}
}

// checkSandbox takes back in a sandbox that has more than the one pause process, as under gVisor or Kata.
// It cannot list processes under the lock, since discovery calls the Directory under its own.
func (d *Directory) checkSandbox(t *target.Target, f *followed) {
	pids := slices.Compact(slices.Sorted(slices.Values(d.options.Processes(t))))
	if len(pids) <= 1 {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	f.sandbox, f.hostsPod = false, true
	d.describe(t, f)
}
