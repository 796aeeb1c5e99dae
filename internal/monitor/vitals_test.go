//go:build linux && (amd64 || arm64)

package monitor

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/cgstat"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/counter"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

var unsampled = profile{seconds: unknown, coverage: unknown}

func TestWhatIsNotKnownIsAbsent(t *testing.T) {
	var v vitals
	for i := range 2 {
		v.advance(&state{source: cgstat.NewSource("/job")}, unsampled, 1, time.Unix(int64(i), 0))
		assert.Equal(t, status.Vitals{}, v.export())
	}
}

func TestCPUUseIsTakenOverASpanAndStaysWithinTheCPUCount(t *testing.T) {
	const ms, cpus = time.Millisecond, 2
	dir := t.TempDir()
	reader := cgstat.Reader{Root: "/", Mounts: cgroup.Mounts{Mode: cgroup.V2, Hierarchies: []cgroup.Hierarchy{{Dir: dir}}}}
	require.NoError(t, os.Mkdir(dir+"/job", 0o755))
	var v vitals
	for _, step := range []struct {
		what     string
		at, used time.Duration
		want     *float64
	}{
		{"the first reading", 0, 0, nil},
		{"a tick in a millisecond", ms, 4 * ms, nil},
		{"the span from the first reading", 1000 * ms, 500 * ms, new(0.5)},
		{"the last figure stands", 1001 * ms, 504 * ms, new(0.5)},
		{"a late reading", 2000 * ms, 2600 * ms, new(float64(cpus))},
	} {
		require.NoError(t, os.WriteFile(dir+"/job/cpu.stat", fmt.Appendf(nil, "usage_usec %d\n", step.used.Microseconds()), 0o600))
		reader.Begin()
		s := state{source: cgstat.NewSource("/job")}
		s.stats = reader.Read(s.source)
		reader.End()
		v.advance(&s, unsampled, cpus, time.Unix(0, 0).Add(step.at))
		assert.Equal(t, step.want, v.export().CPU, step.what)
	}
}

func TestInstructionsPerCycleAreThoseOfTheLastWindow(t *testing.T) {
	var v vitals
	for _, step := range []struct {
		cycles, instructions counter.Total
		want                 float64
	}{
		{counter.Total{Count: 100, Time: time.Second}, counter.Total{Count: 50, Time: time.Second}, 0.5},
		{counter.Total{Count: 100, Time: time.Second}, counter.Total{Count: 50, Time: time.Second}, 0.5},
		{counter.Total{Count: 300, Time: 3 * time.Second}, counter.Total{Count: 250, Time: 2 * time.Second}, 2},
	} {
		v.count(step.cycles, step.instructions)
		assert.Equal(t, step.want, *v.export().InstructionsPerCycle)
	}
}

func TestCyclesArePairedWithInstructionsOfTheSameModes(t *testing.T) {
	hardware := func(config uint64, userOnly bool) event.Event {
		return event.Event{Kind: event.Hardware, Config: config, Modifiers: event.Modifiers{NoKernel: userOnly}}
	}
	cycles, instructions, found := cyclesAndInstructions([]event.Event{event.CPUClock, hardware(0, false), hardware(1, true), hardware(0, true)})
	require.True(t, found)
	assert.Equal(t, []int{3, 2}, []int{cycles, instructions})
	_, _, found = cyclesAndInstructions([]event.Event{hardware(0, false), hardware(1, true)})
	assert.False(t, found)
}

func TestATargetWithOthersInsideItUsesWhatItsOwnProfilesHave(t *testing.T) {
	var v vitals
	s := &state{source: cgstat.NewSource("/"), enclosing: true}
	v.advance(s, profile{seconds: 9, coverage: 1}, 2, time.Unix(10, 0))
	assert.Equal(t, status.Vitals{}, v.export(), "the first span has no start")
	v.advance(s, profile{seconds: 1, coverage: 1}, 2, time.Unix(10, 1e6))
	v.advance(s, profile{seconds: 4, coverage: 1}, 2, time.Unix(20, 0))
	assert.Equal(t, status.Vitals{CPU: new(0.5)}, v.export())
}

func TestATargetWhoseCPUTimeTheKernelDoesNotKeepUsesWhatItsProfilesHave(t *testing.T) {
	var v vitals
	s := &state{source: cgstat.NewSource("/mesos/task")}
	v.advance(s, profile{seconds: 9, coverage: unknown}, 2, time.Unix(10, 0))
	v.advance(s, profile{seconds: 4, coverage: unknown}, 2, time.Unix(20, 0))
	assert.Equal(t, status.Vitals{CPU: new(0.4)}, v.export())
}

func TestTheQuotaThatBindsIsTheOneThatRunsOutOrElseTheTightest(t *testing.T) {
	earlier := []limit{{cgroup: "own"}, {cgroup: "pod"}}
	for _, c := range []struct {
		own, pod  limit
		want      string
		throttled float64
	}{
		{limit{value: 2}, limit{value: 1}, "pod", unknown},
		{limit{value: 1, periods: 10}, limit{value: 1, periods: 10}, "own", 0},
		{limit{value: 1, periods: 10, throttled: 1}, limit{value: 2, periods: 10, throttled: 9}, "pod", 0.9},
		{limit{value: 2, periods: 10, throttled: 5}, limit{value: 1, periods: 10}, "own", 0.5},
	} {
		c.own.cgroup, c.pod.cgroup = "own", "pod"
		binding, throttled := bindingCPULimit([]limit{c.own, c.pod}, earlier)
		assert.Equal(t, []any{c.want, c.throttled}, []any{binding.cgroup, throttled})
	}
}
