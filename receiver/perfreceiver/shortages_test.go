//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/receiver/receivertest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/report"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize"
	"github.com/otelcol-perf/otelcol-perf/receiver/perfreceiver/internal/metadata"
)

func TestEachShortageIsWarnedOfOnce(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	settings := receivertest.NewNopSettings(metadata.Type)
	settings.Logger = zap.New(core)
	telemetry, err := newTelemetry(settings)
	require.NoError(t, err)
	defer telemetry.shutdown()
	interval := func(evictions uint64, cause error) {
		telemetry.recordShortages(map[cache.Part]uint64{cache.Symbols: evictions}, []*report.FileError{{Path: "/app", Err: cause}})
	}

	interval(100, symbolize.ErrPutOff)
	for range 5 {
		interval(100, objfile.ErrNotFound)
	}
	assert.Zero(t, logs.Len(), "one burst of evictions, one first reading, and a file that no budget would name")
	for i := range uint64(5) {
		interval(200+3*i, symbolize.ErrPutOff)
		interval(201+3*i, symbolize.ErrPutOff)
		interval(202+3*i, symbolize.ErrCacheTooSmall)
	}
	for _, message := range []string{"are put off", "do not fit the cache", "The cache is too small"} {
		assert.Equal(t, 1, logs.FilterMessageSnippet(message).Len(), message)
	}
}
