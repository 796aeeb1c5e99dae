//go:build linux && (amd64 || arm64)

package counter

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEachSpanIsScaledAloneAndOneWithNoCounterIsLeftOut(t *testing.T) {
	var total Total
	for _, step := range []struct {
		credit      bpf.Credit
		count, time float64
		ratio       float64
	}{
		{bpf.Credit{Enabled: 100, Missed: 100}, 0, 0, 0},
		{bpf.Credit{Count: 10, Enabled: 100, Missed: 90}, 100, 1, 0.1},
		{bpf.Credit{Count: 10, Enabled: 100}, 110, 2, 1},
		{bpf.Credit{Enabled: 100, Missed: 101}, 110, 2, 0},
		{bpf.Credit{Count: 10, Enabled: 100, Missed: 50}, 130, 3, 0.5},
		{bpf.Credit{}, 130, 4, 0.5},
	} {
		total.Add(step.credit, time.Second, true)
		ratio, known := total.RunningRatio()
		assert.True(t, known)
		assert.InDeltaSlice(t, []float64{step.count, step.time, step.ratio}, []float64{total.Count, total.Time.Seconds(), ratio}, 1e-9, "%+v", step)
	}
	total.Add(bpf.Credit{Count: 1, Enabled: 100}, time.Second, true)
	total.Add(bpf.Credit{Count: 1, Enabled: 100, Missed: 50}, time.Second, false)
	ratio, _ := total.RunningRatio()
	assert.InDelta(t, 0.75, ratio, 1e-9, "a window can span collections")
}

// oneTarget is a tree with only its root.
func oneTarget(t *testing.T) (*target.Discovery, []cgroup.ID) {
	h := cgroup.Hierarchy{Dir: t.TempDir()}
	d := target.NewDiscovery(cgroup.Mounts{Mode: cgroup.V2, Hierarchies: []cgroup.Hierarchy{h}}, target.Filter{Include: target.Globs{"/**"}}, target.Host{}, 1<<20)
	require.NoError(t, d.Scan())
	entries, err := h.List(1)
	require.NoError(t, err)
	return d, []cgroup.ID{entries[0].ID}
}

func TestTheLedgerUsesTheMachinesRatioWhereItMustAndFreesUnknownCgroups(t *testing.T) {
	discovery, root := oneTarget(t)
	l := ledger{discovery: discovery}
	l.beginWindow()
	var forgotten []uint64
	for i, times := range []perf.Times{{Enabled: 1000, Running: 1000}, {Enabled: 2000, Running: 1250}} {
		credits := []bpf.Credit{{Count: uint64(i+1) * 10, Enabled: uint64(i+1) * 100}}
		l.enter(totals{open: time.Duration(i+1) * time.Second, times: []perf.Times{times}, untimed: true, has: []bool{true}, accounts: []bpf.Account{
			{Key: 1, Cgroups: root, Credits: credits}, {Key: 2, Cgroups: []cgroup.ID{1 << 40}, Credits: credits},
		}}, func(key uint64) { forgotten = append(forgotten, key) })
		span := l.take()
		assert.Equal(t, map[*target.Target][]bpf.Credit{discovery.Targets()[0]: {{Count: 10, Enabled: 100, Missed: uint64(i) * 75}}}, span.Credits)
		assert.Equal(t, time.Second, span.Open)
		assert.Len(t, forgotten, i)
	}
}

func TestAnIdleTargetCountsZeroOnlyWhereTheEventWasCounted(t *testing.T) {
	discovery, _ := oneTarget(t)
	l := ledger{discovery: discovery}
	l.beginWindow()
	// One that runs, one that is never scheduled, one pinned in vain, and one that the machine lacks.
	r := totals{has: []bool{true, true, true, false}, times: []perf.Times{{Enabled: 9, Running: 3}, {Enabled: 9}, {}, {}}}
	l.enter(r, nil)
	for _, dropped := range []uint64{0, 1} {
		l.span.Dropped = dropped
		for event := range r.has {
			_, known := l.span.Credit(nil, event)
			assert.Equal(t, event == 0 && dropped == 0, known, event)
		}
	}
	assert.Equal(t, []bool{false, true, true, false}, l.span.Starved)
}

type fakeWindow struct {
	reading func() (totals, error)
	open    *atomic.Int32
}

func (w fakeWindow) read() (totals, error) { return w.reading() }
func (fakeWindow) forget(uint64)           {}
func (w fakeWindow) close()                { w.open.Add(-1) }

func TestAWindowThatFailsOrHangsIsAbandonedAndTheNextOneRuns(t *testing.T) {
	discovery, root := oneTarget(t)
	broken, release, failures := errors.New("broken"), make(chan struct{}), make(chan error, 100)
	var number, open atomic.Int32
	c := start(Options{
		Duration: time.Millisecond, Interval: 20 * time.Millisecond, Discovery: discovery, CatchUp: func() {}, Failed: func(err error) { failures <- err },
	}, func(Options) (window, error) {
		n := number.Add(1)
		switch n {
		case 1:
			return nil, broken
		case 2:
			<-release
		}
		open.Add(1)
		return fakeWindow{open: &open, reading: func() (totals, error) {
			switch n {
			case 3:
				return totals{}, broken
			case 4:
				<-release
			}
			return totals{open: time.Millisecond, accounts: []bpf.Account{{Cgroups: root, Credits: []bpf.Credit{{Count: uint64(n)}}}}}, nil
		}}, nil
	}, time.Second)

	for _, want := range []error{broken, guard.ErrStuck, broken, guard.ErrStuck} {
		assert.ErrorIs(t, <-failures, want)
	}
	testbed.WaitFor(t, "counts", func() bool { return len(c.Collect().Credits) > 0 })
	c.Stop()
	close(release)
	testbed.WaitFor(t, "every window to be closed", func() bool { return open.Load() == 0 })
	assert.Empty(t, failures)
}
