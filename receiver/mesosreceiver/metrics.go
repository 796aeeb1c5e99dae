package mesosreceiver

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/series"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"
)

// all lists every metric. Each is also one of the perf receiver's, and a test keeps the two in step.
var all []*series.Metric

func define(name, unit string, kind series.Kind, description string, keys ...string) *series.Metric {
	m := &series.Metric{Name: name, Unit: unit, Kind: kind, Description: description, Keys: keys, Fractional: unit == "s" || unit == "{cpu}"}
	all = append(all, m)
	return m
}

var (
	cpuTime            = define("container.cpu.time", "s", series.Counter, "CPU time used.", "cpu.mode")
	cpuUser, cpuSystem = cpuTime.With("user"), cpuTime.With("system")
	cpuLimit           = define("container.cpu.limit", "{cpu}", series.Gauge, "CPUs that the quota allows.").With()
	cpuPeriods         = define("container.cpu.periods", "{period}", series.Counter, "Periods of the quota that were used.").With()
	throttledPeriods   = define("container.cpu.throttled.periods", "{period}", series.Counter, "Periods in which the quota ran out.").With()
	throttledTime      = define("container.cpu.throttled.time", "s", series.Counter, "Time held back by the quota.").With()

	memoryUsage = define("container.memory.usage", "By", series.Level, "Memory charged, page cache included.").With()
	memoryRSS   = define("container.memory.rss", "By", series.Level, "Anonymous memory.").With()
	memorySwap  = define("container.memory.swap", "By", series.Level, "Memory swapped out.").With()
	memoryLimit = define("container.memory.limit", "By", series.Gauge, "The hard limit on usage.").With()
	threads     = define("container.pids.count", "{thread}", series.Level, "Threads.").With()

	eventCount = define("perf.event.count", "{event}", series.Counter, "Events counted, corrected for multiplexing.", "perf.event.name")
	eventTime  = define("perf.event.time", "s", series.Counter, "Time for which the event was counted.", "perf.event.name")
)

// appendStatistics leaves out what the agent did.
func appendStatistics(points []series.Point, s *mesos.Statistics, start time.Time) []series.Point {
	for _, f := range [...]struct {
		id series.ID
		mesos.Figure
	}{
		{cpuUser, s.CPUUser}, {cpuSystem, s.CPUSystem}, {cpuLimit, s.CPULimit},
		{cpuPeriods, s.CPUPeriods}, {throttledPeriods, s.ThrottledPeriods}, {throttledTime, s.ThrottledTime},
		{memoryUsage, s.MemoryTotal}, {memoryRSS, s.MemoryRSS}, {memorySwap, s.MemorySwap}, {memoryLimit, s.MemoryLimit},
		{threads, s.Threads},
	} {
		if f.Known {
			points = append(points, series.Point{ID: f.id, Value: f.Value, Start: start})
		}
	}
	return points
}
