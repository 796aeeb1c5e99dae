//go:build linux && (amd64 || arm64)

package sampler

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func endOf(interval *Interval, span int) time.Time {
	return interval.Times.Spans[span].Start.Add(interval.Times.Spans[span].Duration)
}

func TestTheTimeAfterATableHasFilledIsNotCovered(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	worker := top.Start(workload, "wait", "varied", "500", "wait").Waiting()
	p := start(t, top, func(o *Options) { o.Memory.Table = 16 << 10 })
	worker.Resume().Waiting()
	filled := time.Now()
	worker.Resume().Wait()
	interval := p.Collect()

	require.Positive(t, interval.Lost.TableFull)
	require.Len(t, interval.Times.Spans, 1)
	assert.True(t, endOf(interval, 0).Before(filled))
	assert.WithinRange(t, p.Collect().Times.Spans[0].Start, filled, time.Now())
}

func TestASuspensionIsAGapAndWhatCameBeforeItKeepsItsTime(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	p := start(t, top)
	top.Run(workload, "alpha", "100")
	p.catchUp()
	p.stalled(func() {
		top.Run(workload, "alpha", "100")
		p.reader.clock.suspended -= time.Hour
	})
	p.catchUp()
	resumed := time.Now()
	top.Run(workload, "alpha", "100")
	interval := p.Collect()

	require.Len(t, interval.Times.Spans, 2)
	assert.WithinRange(t, endOf(interval, 0).Add(time.Hour), interval.Start, resumed)
	assert.WithinRange(t, interval.Times.Spans[1].Start, endOf(interval, 0).Add(time.Hour+100*time.Millisecond), resumed)
	assert.Positive(t, interval.Lost.Interrupted)
	spans := map[uint16]bool{}
	for _, task := range interval.Table.Tasks.Items {
		spans[task.Span] = true
	}
	assert.Len(t, spans, 2)
}

func TestOffCPUTimeOnEitherSideOfAGapFitsItsSpan(t *testing.T) {
	top := testbed.NewCgroup(t)
	worker := top.Start(testbed.CWorkload(t, "hot_loop"), "wait", "bursts", "1", "1").Waiting()
	p := start(t, top, func(o *Options) {
		o.Rules, o.Memory.Ring = Rules{{Sampler: perf.Sampler{Event: event.OffCPU, Frequency: 199}}}, 512<<10
	})
	worker.Resume()
	awaitSamples := func() {
		var before uint64
		p.stalled(func() { before = p.reader.current.Counted })
		testbed.WaitFor(t, "samples", func() (enough bool) {
			p.catchUp()
			p.stalled(func() { enough = p.reader.current.Counted > before+100 })
			return enough
		})
	}
	awaitSamples()
	p.Collect()
	p.stalled(func() {
		var full time.Time
		testbed.WaitFor(t, "a long overflow", func() bool {
			if tally, _ := p.reader.program.Tally(); full.IsZero() && tally.SamplesLost > p.reader.tally.SamplesLost {
				full = time.Now()
			}
			return !full.IsZero() && time.Since(full) > 2*time.Duration(longGap)
		})
		p.reader.drain()
	})
	awaitSamples()
	interval := p.Collect()

	require.GreaterOrEqual(t, len(interval.Times.Spans), 2)
	offCPU := make([]time.Duration, len(interval.Times.Spans))
	for _, s := range interval.Table.Stacks {
		offCPU[interval.Table.Tasks.Items[s.Task].Span] += time.Duration(s.Value)
	}
	var total, observed time.Duration
	for i, span := range interval.Times.Spans {
		assert.LessOrEqual(t, offCPU[i], span.Duration)
		total, observed = total+offCPU[i], observed+span.Duration
	}
	t.Log(offCPU, interval.Times.Spans)
	assert.Greater(t, total, observed*3/4)
}

func TestAnIntervalInWhichNoCPUWasSampledCoversNoTime(t *testing.T) {
	top, root := testbed.NewCgroup(t), t.TempDir()
	cpus, err := os.ReadFile("/sys/devices/system/cpu/online")
	require.NoError(t, err)
	online := root + "/sys/devices/system/cpu/online"
	require.NoError(t, os.MkdirAll(filepath.Dir(online), 0o755))
	require.NoError(t, os.WriteFile(online, cpus, 0o600))
	p := start(t, top, func(o *Options) { o.Root = root })

	require.NoError(t, os.WriteFile(online, []byte("60000\n"), 0o600))
	require.ErrorContains(t, p.Collect().Err, "not sampling CPUs")
	require.NoError(t, os.WriteFile(online, cpus, 0o600))
	assert.Zero(t, p.Collect().Times.Spans[0].Duration)
	assert.Positive(t, p.Collect().Times.Spans[0].Duration)
}
