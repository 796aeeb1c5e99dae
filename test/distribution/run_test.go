//go:build linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestGoToolPprofShowsWhichServiceUsesTheCPU(t *testing.T) {
	testbed.Run(t, "go", "version")
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	a := newAgent(t).start(only(top))
	top.Child("shop.service").Run(workload, "alpha", "500")
	top.Child("mail.service").Run(workload, "beta", "500")
	testbed.WaitFor(t, "both services", func() bool { return len(a.samples("service.name=mail").In("main.beta")) > 0 })

	t.Setenv("PPROF_TMPDIR", t.TempDir())
	url := fmt.Sprintf("http://localhost:%d/pprof", a.query)
	assert.Regexp(t, `service.name:.*(\n.*: (shop|mail)){2}`, testbed.Run(t, "go", "tool", "pprof", "-tags", url))
	top10 := testbed.Run(t, "go", "tool", "pprof", "-top", url+"?service.name=shop")
	assert.Contains(t, top10, "main.alpha")
	assert.NotContains(t, top10, "main.beta")
}

func TestWhatWasDeliveredSurvivesAKillAndTheLastIntervalSurvivesAStop(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	a := newAgent(t).start(only(top))
	killed := top.Child("killed")
	killed.Run(workload, "alpha", "1000")
	var stored time.Duration
	testbed.WaitFor(t, "the profile", func() bool {
		stored = a.samples("service.name=killed").CPU()
		return stored > killed.CPUTime()/2
	})
	a.Kill()

	a.start(strings.Replace(only(top), "1s", "1h", 1))
	stopped := top.Child("stopped")
	stopped.Run(workload, "beta", "1000")
	require.NoError(t, unix.Kill(a.PID, unix.SIGTERM))
	a.Wait()

	a.start(only(top))
	assert.GreaterOrEqual(t, a.samples("service.name=killed").CPU(), stored)
	stopped.AssertSampled(stopped.CPUTime(), a.samples("service.name=stopped").CPU(), 0.15)
}

// disablePerfEvents stops a process's events behind its back, as a CPU that goes offline does.
func disablePerfEvents(t *testing.T, pid int) {
	process, err := unix.PidfdOpen(pid, 0)
	require.NoError(t, err)
	defer unix.Close(process)
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	for _, link := range links {
		if to, _ := os.Readlink(link); to == "anon_inode:[perf_event]" {
			number, _ := strconv.Atoi(filepath.Base(link))
			if fd, err := unix.PidfdGetfd(process, number, 0); err == nil {
				require.NoError(t, unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_DISABLE, 0))
				require.NoError(t, unix.Close(fd))
			}
		}
	}
}

func TestADeadSamplerShowsInHealthCheckAndRecovers(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	a := newAgent(t).start(only(top))
	answers := func(want int) func() bool {
		return func() bool {
			status, _ := get(a.health, "/")
			return status == want
		}
	}
	testbed.WaitFor(t, "health", answers(http.StatusOK))

	// With no descriptor to spare, the agent cannot open its events again.
	var limit unix.Rlimit
	require.NoError(t, unix.Prlimit(a.PID, unix.RLIMIT_NOFILE, nil, &limit))
	require.NoError(t, unix.Prlimit(a.PID, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}, nil))
	disablePerfEvents(t, a.PID)
	testbed.WaitFor(t, "ill health", answers(http.StatusInternalServerError))
	_, body := get(a.health, "/")
	assert.Contains(t, body, "too many open files")

	require.NoError(t, unix.Prlimit(a.PID, unix.RLIMIT_NOFILE, &limit, nil))
	testbed.WaitFor(t, "recovery", answers(http.StatusOK))
	top.Run(workload, "alpha", "300")
	testbed.WaitFor(t, "new samples", func() bool { return len(a.samples("").In("main.alpha")) > 0 })
}

func TestInsideAPIDNamespaceOnlyProcessesBelowItAreNamed(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	inside, outside := top.Child("inside"), top.Child("outside")
	a := newAgent(t).start(only(top), "unshare", "-p", "-f", "--mount-proc")
	procs, err := os.ReadFile(a.cgroup.Dir + "/cgroup.procs")
	require.NoError(t, err)
	var agentPID int
	for _, field := range strings.Fields(string(procs)) {
		if pid, _ := strconv.Atoi(field); pid != a.PID {
			agentPID = pid
		}
	}
	require.NotZero(t, agentPID)
	t.Cleanup(func() { _ = unix.Kill(agentPID, unix.SIGKILL) })
	assert.Contains(t, a.log(), "hostPID")

	outside.Run(workload, "beta", "500")
	// One namespace further down, so that the workload has three pids.
	inner := inside.Start("nsenter", "-t", strconv.Itoa(agentPID), "-p", "unshare", "-p", "-f", workload, "alpha", "500", "wait").Waiting()
	procs, err = os.ReadFile(inside.Dir + "/cgroup.procs")
	require.NoError(t, err)
	var seenByAgent string
	for pid := range strings.FieldsSeq(string(procs)) {
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		if match := regexp.MustCompile(`NSpid:\t\d+\t(\d+)\t1\n`).FindSubmatch(status); match != nil {
			seenByAgent = string(match[1])
		}
	}
	inner.Resume().Wait()
	require.NotEmpty(t, seenByAgent)
	testbed.WaitFor(t, "the profiles", func() bool { return a.samples("").In("main.alpha").CPU() > 400*time.Millisecond })

	assert.Greater(t, a.samples("service.name=outside").Share("[other pid namespace]"), 0.9)
	assert.Empty(t, a.samples("service.name=outside").In("main.*"))
	assert.Empty(t, a.samples("service.name=outside&process.pid=[0-9]*"))
	// More may arrive between the two queries.
	named := a.samples("service.name=inside").In("main.alpha").CPU()
	assert.Positive(t, named)
	assert.GreaterOrEqual(t, a.samples("service.name=inside&process.pid="+seenByAgent).In("main.alpha").CPU(), named)
}

func TestWithoutTracefsOrSysResourceNothingIsMissingAndNothingIsSaid(t *testing.T) {
	top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
	// The mounts are the agent's own. Off-CPU samples and counters are what use tracepoints.
	const deprive = `for dir in /sys/kernel/tracing /sys/kernel/debug; do [ ! -d $dir ] || mount -t tmpfs none $dir || exit; done
		ulimit -l 64 && exec setpriv --bounding-set -sys_resource --inh-caps -sys_resource "$@"`
	settings := strings.Replace(only(top), "samplers: [", "counters: {events: [faults]}, samplers: [{event: off-cpu}, ", 1)
	a := newAgent(t).start(settings, "unshare", "-m", "sh", "-c", deprive, "sh")
	top.Child("shop.service").Start(workload, "alpha", "300", "nap", "1000000", "20")
	testbed.WaitFor(t, "profiles and counts", func() bool {
		_, metrics := get(a.targets, "/metrics")
		return len(a.samples("service.name=shop").In("main.alpha")) > 0 && strings.Contains(metrics, "perf_event_count")
	})
	testbed.WaitFor(t, "sleeps", func() bool { return len(a.samples("service.name=shop&type=off_cpu").In("main.nap")) > 0 })
	assert.NotRegexp(t, `\t(warn|error)\t`, a.log())
	assert.Contains(t, a.log(), "\tinfo\t", "the log has levels in that form")
}
