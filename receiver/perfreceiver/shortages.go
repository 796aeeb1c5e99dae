//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/report"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize"
)

const (
	// warnEvery is how often a shortage that goes on is logged again.
	warnEvery = 10 * time.Minute
	// crowdedIntervals is how many intervals in a row must evict entries to show that the cache is too small.
	crowdedIntervals = 3
)

// shortages is what the receiver remembers of budgets that were too small for names.
type shortages struct {
	evictions map[cache.Part]uint64
	// evicting is how many intervals in a row have evicted entries.
	evicting int
	// putOff is set if the last interval put off some names or lines.
	putOff bool
	// warned is when each message was last logged.
	warned map[string]time.Time
}

// recordShortages counts an interval's evictions from the totals so far, and warns of what a larger budget would have named.
func (t *telemetry) recordShortages(evictions map[cache.Part]uint64, files []*report.FileError) {
	s := &t.shortages
	var evicted uint64
	for part, total := range evictions {
		n := total - s.evictions[part]
		evicted += n
		t.metrics.PerfCacheEvictions.Add(context.Background(), int64(n), metric.WithAttributes(t.receiver, attribute.String("part", string(part))))
	}
	s.evictions = evictions
	s.evicting++
	if evicted == 0 {
		s.evicting = 0
	}
	if s.evicting >= crowdedIntervals {
		t.warnRarely("The cache is too small, so files are read again and again: raise memory_budget_mib", zap.Uint64("evicted", evicted))
	}
	// The first reading of a large file often takes more than one interval.
	putOff := slices.ContainsFunc(files, func(file *report.FileError) bool { return errors.Is(file, symbolize.ErrPutOff) })
	if putOff && s.putOff {
		t.warnOfFiles(files, symbolize.ErrPutOff, "Some names or lines are put off to a later interval. If this goes on, raise cpu_budget_percent or memory_budget_mib")
	}
	s.putOff = putOff
	t.warnOfFiles(files, symbolize.ErrCacheTooSmall, "Some names or lines do not fit the cache: raise memory_budget_mib")
}

func (t *telemetry) warnOfFiles(files []*report.FileError, cause error, message string) {
	var affected []error
	for _, file := range files {
		if errors.Is(file, cause) {
			affected = append(affected, file)
		}
	}
	if len(affected) > 0 {
		t.warnRarely(message, zap.Int("files", len(affected)), zap.NamedError("first", affected[0]))
	}
}

func (t *telemetry) warnRarely(message string, fields ...zap.Field) {
	s := &t.shortages
	if time.Since(s.warned[message]) < warnEvery {
		return
	}
	if s.warned == nil {
		s.warned = map[string]time.Time{}
	}
	s.warned[message] = time.Now()
	t.logger.Warn(message, fields...)
}
