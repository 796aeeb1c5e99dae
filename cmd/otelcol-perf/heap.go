package main

import (
	"os"
	"runtime"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/budget"
)

func init() {
	// Nothing in the distribution serves a heap profile.
	runtime.MemProfileRate = 0
	if os.Getenv("GOGC") == "" {
		budget.PaceHeap()
	}
}
