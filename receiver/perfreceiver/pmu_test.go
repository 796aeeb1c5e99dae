//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// QEMU's PMU counts a cycle in each nanosecond, and an instruction in every eight.
const cyclesPerInstruction = 8

func startOnPMU(t *testing.T, maxRate, yaml string) (*agent, *testbed.Cgroup) {
	if os.Getenv("TESTBED_PMU") == "" {
		t.Skip("this test runs only in the pmu guest of `make test-kernels`")
	}
	// Otherwise the kernel lowers the limit by itself, since emulated interrupts are slow.
	setKernelFile(t, "/proc/sys/kernel/perf_event_max_sample_rate", maxRate)
	setKernelFile(t, "/proc/sys/kernel/perf_cpu_time_max_percent", "0")
	top := testbed.NewCgroup(t)
	a, c := startPipelines(t, "profiles metrics", top, configured(t, yaml)), top.Child("busy")
	top.Child("neighbour").Start(testbed.GoWorkload(t), "nap", "1000000", "20")
	c.Run(testbed.Stacks(t, "gcc"), "leaf", "4000")
	a.finish()
	return a, c
}

func TestOnAPMUCyclesAndInstructionsCountAndSample(t *testing.T) {
	a, c := startOnPMU(t, "10000", `{
		counters: {events: "cycles,instructions,cycles:k,r11,cpu/inst_retired/,L1-dcache-loads"},
		samplers: [{event: cycles, frequency: 49}, {event: instructions, period: 3000000}]}`)
	of := func(event string) float64 { return counted(a.reported(), c, event) }
	t.Log(c.CPUTime(), of("cycles"), of("instructions"), of("cycles:k"), of("r11"), of("cpu/inst_retired/"), a.warnings())
	assert.InEpsilon(t, c.CPUTime().Nanoseconds(), of("cycles"), 0.05)
	assert.InEpsilon(t, of("cycles"), of("r11"), 0.02)
	assert.InEpsilon(t, of("instructions"), of("cpu/inst_retired/"), 0.02)
	assert.InEpsilon(t, of("cycles")/cyclesPerInstruction, of("instructions"), 0.05)
	assert.Less(t, of("cycles:k"), of("cycles")/2)
	for _, event := range []string{"cycles", "instructions"} {
		samples := a.delivered().Of(c.Path).OfType(event)
		t.Log(event, int64(samples.CPU()), samples.Share("work"), samples.Share("_start"))
		assert.InEpsilon(t, of(event), int64(samples.CPU()), 0.05)
		assert.Greater(t, samples.Share("work"), 0.95)
		assert.Greater(t, samples.In("leaf").Share("_start"), 0.99)
	}
}

func TestOnAPMUMultiplexedEventsKeepTheirValues(t *testing.T) {
	events := "task-clock"
	for i := range 12 {
		events += fmt.Sprintf(",cpu/event=0x11,name=copy%d/", i)
	}
	a, c := startOnPMU(t, "10000", `{counters: {events: "`+events+`"}, samplers: [{event: r11, period: 10000000}]}`)
	want := counted(a.reported(), c, "task-clock")
	for i := range 12 {
		name := fmt.Sprint("copy", i)
		ratio := a.reported().Of(c.Path).Named("perf.event.running_ratio", name)[1].Value
		t.Log(name, want, counted(a.reported(), c, name), ratio)
		assert.InEpsilon(t, want, counted(a.reported(), c, name), 0.1, "an emulated PMU stands still for some percent of the time while it is switched")
		assert.Less(t, ratio, 0.8)
	}
	t.Log(int64(a.delivered().Of(c.Path).CPU()))
	assert.InEpsilon(t, want, int64(a.delivered().Of(c.Path).CPU()), 0.1)
}

func TestOnAPMUAThrottledEventKeepsItsValue(t *testing.T) {
	// At 250 ticks a second, these throttle every second sample, and every one.
	for _, limit := range []string{"500", "250"} {
		t.Run(limit, func(t *testing.T) {
			a, c := startOnPMU(t, limit, `{counters: {events: task-clock}, samplers: [{event: cycles, period: 1000000}]}`)
			want := counted(a.reported(), c, "task-clock")
			t.Log(want, int64(a.delivered().Of(c.Path).CPU()), a.count("throttles"), a.count("samples_taken"))
			assert.Greater(t, a.count("throttles"), a.count("samples_taken")/4)
			assert.InEpsilon(t, want, int64(a.delivered().Of(c.Path).CPU()), 0.1)
		})
	}
}
