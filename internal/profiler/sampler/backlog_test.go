//go:build linux && (amd64 || arm64)

package sampler

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

const dropUnread language.Drop = "unread"

// slowRuntime is in every process, and needs a read of this length for each sample.
type slowRuntime time.Duration

func (r slowRuntime) Recognize(objfile.Source, *objfile.File) (language.Program, error) {
	return r, nil
}

func (slowRuntime) Drops() []language.Drop { return []language.Drop{dropUnread} }

func (r slowRuntime) Attach(uint64) language.Instance { return r }

func (r slowRuntime) Extend(s *language.Stack, _ language.Record) {
	_, err := language.Read(&s.Context, r, func(language.Memory) (bool, error) {
		time.Sleep(time.Duration(r))
		return true, nil
	})
	if err != nil {
		s.Drop(dropUnread, 1)
	}
}

func TestAnIntervalOfTheDefaultLengthWaitsForSlowReads(t *testing.T) {
	const count = 20
	top := testbed.NewCgroup(t)
	worker := top.Start(testbed.CWorkload(t, "hot_loop"), "wait", "spin", "60000").Waiting()
	p := start(t, top, func(o *Options) { o.Runtimes = []language.Runtime{slowRuntime(1500 * time.Millisecond / count)} })
	samples := p.intercept(t, worker.Resume(), count)
	p.Stop()
	p.Collect()

	p.stalled(func() {
		p.reader.current.Start = time.Now().Add(-10 * time.Second)
		for i := range samples[:count] {
			p.reader.take(&samples[i])
		}
	})
	interval := p.Collect()
	assert.EqualValues(t, count, interval.Counted)
	assert.Zero(t, interval.LanguageDrops[dropUnread])
}
