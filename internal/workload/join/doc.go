// Package join ties a scrape target to the perf receiver's target for the same workload.
//
// Each perf receiver registers a Source, and each scrape target has a Tracker that asks the
// sources after every answer. With no source, a Tracker does no work. Readers of profiles take
// two resources for one workload if they agree in host.name, and in container.id or else cgroup.path.
package join
