//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language/cpython"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language/golabels"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language/jit"
)

func (r *perfReceiver) languages(proc string) (enabled []language.Language) {
	config := r.config.Languages
	if config.Python.Enabled {
		enabled = append(enabled, cpython.New(r.plan.Python, bpf.NeedsSafeMode()))
	}
	if config.JIT.Enabled {
		enabled = append(enabled, jit.New(proc, r.plan.JIT))
	}
	if config.GoLabels.Enabled {
		enabled = append(enabled, golabels.New(config.GoLabels.Keys, r.plan.GoLabels, bpf.NeedsSafeMode()))
	}
	return enabled
}
