//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"fmt"
	"os"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/otelcol-perf/otelcol-perf/internal/machine"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/join"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// maxMemberships is how many scraped processes' cgroups are remembered.
const maxMemberships = 1024

// joinSource tells pprof_scrape receivers which targets their own belong to.
func (r *perfReceiver) joinSource(proc string) *join.Source {
	// Discovery reads every cgroup to place a process, so it is asked once for each membership.
	memberships, _ := lru.New[string, *target.Cgroup](maxMemberships) // fails only for a size below one
	ofProcess := func(pid int) join.Workload {
		membership, err := os.ReadFile(fmt.Sprintf("%s/%d/cgroup", proc, pid))
		if err != nil {
			return join.Workload{}
		}
		key := fmt.Sprint(pid, " ", string(membership))
		c, known := memberships.Get(key)
		if !known || c.Removed() {
			r.watcher.CatchUp()
			c = r.discovery.Processes()[pid]
			if c == nil {
				return join.Workload{}
			}
			memberships.Add(key, c)
		}
		return r.workloadOf(c.Target)
	}
	return &join.Source{Proc: proc, HostName: machine.Host(r.config.RootPath, r.config.Attributes).Name, OfProcess: ofProcess, With: r.workloadWith}
}

func (r *perfReceiver) workloadWith(key, value string) join.Workload {
	for _, t := range r.discovery.Targets() {
		if key == target.CgroupPath && t.Path() == value || t.Workload().Attributes[key] == value {
			return r.workloadOf(t)
		}
	}
	return join.Workload{}
}

func (r *perfReceiver) workloadOf(t *target.Target) join.Workload {
	if t == nil || t.Excluded() {
		return join.Workload{}
	}
	return join.Workload{Attributes: t.Labels(), SamplesCPU: r.pool != nil && r.pool.CPUPeriod(t) > 0}
}
