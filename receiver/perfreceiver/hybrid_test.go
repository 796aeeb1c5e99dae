//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

const (
	mesosID = "12345678-1c6b-4a3f-8d57-000000000001"
	rawExec = "aaaaaaaa-bbbb-4ccc-8ddd-eeeeeeeeeeee.web"
)

// joining returns a v2 cgroup whose processes are put in v1 cgroups too, as a launcher does with its tasks.
func joining(v2 *testbed.Cgroup, v1 ...*testbed.Cgroup) *testbed.Cgroup {
	launcher := *v2
	launcher.Joins = nil
	for _, c := range v1 {
		launcher.Joins = append(launcher.Joins, c.Dir)
	}
	return &launcher
}

// living leaves out the points that end a series.
func (a *agent) living(c *testbed.Cgroup) testbed.Points {
	return a.reported().Of(c.Path).Where(func(p testbed.Point) bool { return !p.Ended })
}

func (a *agent) hasPointAfter(at time.Time, c *testbed.Cgroup, metric string) bool {
	return a.living(c).Named(metric).Last().Time.After(at)
}

func cpuSeconds(points testbed.Points) float64 {
	return points.Named("container.cpu.time", "user").Last().Value + points.Named("container.cpu.time", "system").Last().Value
}

func TestOnAHybridHostATaskThatOnlyV1NamesIsItsOwnTarget(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	freezer, cpuacct := top.NewV1Twin("freezer"), top.NewV1Twin("cpuacct")
	unit, other := top.Child("mesos-agent.service"), top.Child("other.service")
	unitAccount := cpuacct.Child("mesos-agent.service")
	launcher := joining(unit, unitAccount).Start(workload, "wait", "beta", "200", "wait").Waiting()
	bystander := joining(other, freezer.Child("plain")).Start(workload, "wait", "gamma", "200", "wait").Waiting()
	a := startPipelines(t, "profiles metrics", top, configured(t, "{counters: {events: [page-faults]}, processes: {enabled: true}}"))
	testbed.WaitFor(t, "a first collection", func() bool { return a.hasPointAfter(a.started, unit, "container.cpu.time") })
	before := a.living(unit).Named("container.cpu.time").Last()

	// Not even /mesos was there at the start.
	task, taskAccount := freezer.Child("mesos").Child(mesosID), cpuacct.Child("mesos").Child(mesosID)
	p := joining(unit, task, taskAccount).Start(workload, "touch", "20000", "alpha", "400", "wait").Waiting()
	launcher.Resume().Waiting()
	bystander.Resume().Waiting()
	done := time.Now()
	testbed.WaitFor(t, "the CPU times", func() bool {
		return a.hasPointAfter(done, task, "container.cpu.time") && a.hasPointAfter(done, unit, "container.cpu.time") && a.hasPointAfter(done, task, "process.cpu.time")
	})
	samples := a.finish()
	ofTask, ofUnit, ofOther := a.living(task), a.living(unit), a.living(other)

	task.AssertSampled(taskAccount.CPUTime(), samples.Of(task.Path).With("mesos.container.id", mesosID).CPU(), 1-leastShare(0.9))
	assert.Len(t, samples.Of(task.Path).In("main.alpha"), len(samples.In("main.alpha")))
	assertMostlyIn(t, samples.Of(unit.Path), "main.beta")
	assertMostlyIn(t, samples.Of(other.Path), "main.gamma")
	assert.Zero(t, a.count("samples_lost"))

	assert.Greater(t, counted(a.reported(), task, "page-faults"), 20000.0)
	assert.Less(t, counted(a.reported(), unit, "page-faults"), 1000.0)
	process := a.reported().Where(func(point testbed.Point) bool { return point.Labels["process.pid"] == strconv.Itoa(p.PID) })
	assert.Equal(t, task.Path, process.Last().Labels["cgroup.path"])

	for points, account := range map[*testbed.Points]*testbed.Cgroup{&ofTask: taskAccount, &ofUnit: unitAccount} {
		ticks, _ := kernelSays(account.Dir+"/cpuacct.stat", " ")
		assert.InDelta(t, ticks/100, cpuSeconds(*points), 0.021, account.Path)
	}
	assert.InDelta(t, other.CPUTime().Seconds(), cpuSeconds(ofOther), 0.01)

	_, hasPressure := kernelSays(unit.Dir+"/cpu.pressure", "total=")
	pressure := ofUnit.Named("container.pressure.time").Last()
	assert.Equal(t, hasPressure, pressure.Time.After(done))
	assert.Empty(t, ofTask.Named("container.pressure.time"))
	assert.Equal(t, before.Labels["service.instance.id"], ofUnit.Named("container.cpu.time").Last().Labels["service.instance.id"])
	assert.Empty(t, a.warnings())
}

func TestOnAHybridHostAnAgentsUnitDoesNotReportItsTasksCPUTime(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	unit, task := top.Child("nomad.service"), top.NewV1Twin("freezer").Child("nomad").Child(rawExec)
	unit.Start(workload, "wait").Waiting()
	joining(unit, task).Start(workload, "alpha", "300", "wait").Waiting()
	a := startPipelines(t, "metrics", top, configured(t, "counters: {events: [page-faults]}"))
	a.next(task)
	assert.NotEmpty(t, a.reported().Of(unit.Path))
	assert.Less(t, cpuSeconds(a.reported().Of(unit.Path)), 0.1)
}

func TestOnAHybridHostGlobsApplyToTheTargetsOwnPath(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	freezer, slice := top.NewV1Twin("freezer"), top.Child("secret.slice")
	hidden, shown := slice.Child("nomad.service"), top.Child("mesos-agent.service")
	wanted, unwanted := freezer.Child("nomad").Child(rawExec), freezer.Child("mesos").Child(mesosID)
	a := startAgent(t, top, func(c *Config) { c.Cgroups.Exclude = []string{slice.Path, top.Path + "/mesos"} })
	hidden.Run(workload, "gamma", "100")
	testbed.WaitFor(t, "the kernel to learn that the slice is excluded", func() bool { return a.pool.AwaitReader(0) })
	joining(hidden, wanted).Run(workload, "alpha", "300")
	joining(shown, unwanted).Run(workload, "gamma", "100")
	shown.Run(workload, "beta", "300")
	samples := a.finish()

	assertMostlyIn(t, samples.Of(wanted.Path).With("nomad.task.name", "web"), "main.alpha")
	assertMostlyIn(t, samples.Of(shown.Path), "main.beta")
	assert.Empty(t, samples.In("main.gamma"))
}

func TestOnAHybridHostAChosenVersionAloneDefinesTheTargets(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	freezer, unit := top.NewV1Twin("freezer"), top.Child("mesos-agent.service")
	task, plain := freezer.Child("mesos").Child(mesosID), freezer.Child("plain").Child("very").Child("deep")
	for version, want := range map[string][2]string{"auto": {task.Path, unit.Path}, "v1": {task.Path, plain.Path}, "v2": {unit.Path, unit.Path}} {
		a := startAgent(t, top, func(c *Config) { c.Cgroups.Version = version })
		joining(unit, task).Run(workload, "alpha", "100")
		joining(unit, plain).Run(workload, "beta", "100")
		samples := a.finish()
		for i, function := range []string{"main.alpha", "main.beta"} {
			require.NotEmpty(t, samples.In(function), version)
			assert.Len(t, samples.Of(want[i]).In(function), len(samples.In(function)), "%s with %s", function, version)
		}
	}
}

func TestOnAHybridHostATaskThatOnlyV1NamesHasItsOwnKillAndLifetime(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	unit, memory := top.Child("mesos-agent.service"), top.NewV1Twin("memory")
	unit.Start("sleep", "600")
	a := startPipelines(t, "profiles metrics", top)
	task := memory.Child("mesos").Child(mesosID)
	require.NoError(t, os.WriteFile(task.Dir+"/memory.limit_in_bytes", []byte("32M"), 0))
	require.NoError(t, os.WriteFile(task.Dir+"/memory.swappiness", []byte("0"), 0))
	began := time.Now()
	joining(unit, task).Start(workload, "alpha", "100", "touch", "50000").WaitKilled()
	ended := time.Now()
	task.Remove()

	a.held(task, oomKills, 1)
	a.held(unit, oomKills, 0)
	a.finish()
	spans := a.covered().Sampled(task.Path)
	require.NotEmpty(t, spans)
	const slack = 20 * time.Millisecond // a task leaves its cgroup just after its parent has been told
	assert.WithinRange(t, spans[0].Start, began.Add(-slack), ended)
	assert.WithinRange(t, spans[len(spans)-1].End, began, ended.Add(slack))
}
