//go:build linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

const (
	interval = 10 * time.Second
	// window is whole intervals, and long enough to hold a rescan of the cgroups.
	window = 6 * interval
	mib    = 1 << 20
)

// BenchmarkReady is the CPU time from exec until builtin:local is sampling and serving.
func BenchmarkReady(b *testing.B) {
	var total time.Duration
	const runs = 5
	for range runs {
		a := newAgent(b).start("")
		total += a.cgroup.CPUTime()
		a.Kill()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total.Seconds()/runs, "CPU-s")
}

// BenchmarkSampling runs builtin:local with every core busy. It counts all the
// CPU time of the agent's cgroup and of its BPF programs, storing included.
func BenchmarkSampling(b *testing.B) {
	testbed.NeedRoot(b)
	golang, c := testbed.GoWorkload(b), testbed.Stacks(b, "gcc")
	const forever = "3600000"
	for _, w := range []struct {
		name      string
		frequency int
		commands  [][]string
	}{
		{"20-deep", 99, [][]string{{c, "leaf", forever, "14"}, {golang, "alpha", forever}}},
		{"20-deep-no-languages", 99, [][]string{{c, "leaf", forever, "14"}, {golang, "alpha", forever}}},
		{"20-deep-python", 99, [][]string{{"sh", "-c", "exec /usr/bin/python3 ../../receiver/perfreceiver/testdata/tree.py 16 3600 < /dev/null"}}},
		{"20-deep-node", 99, [][]string{{"sh", "-c", "exec node ../cost/testdata/work.js > /dev/null"}}},
		{"20-deep-java", 99, [][]string{{"sh", "-c", "exec java -Xmx64m ../cost/testdata/Work.java > /dev/null"}}},
		{"200-deep", 99, [][]string{{c, "libc", forever, "200"}}},
		{"100KiB", 99, [][]string{{c, "frame=100", forever, "14"}}},
		{"varied", 99, [][]string{{golang, "varied", forever}}},
		{"forking", 99, [][]string{{"sh", "-c", "while :; do " + c + " leaf 1 14; done"}}},
		{"20-deep", 19, [][]string{{c, "leaf", forever, "14"}, {golang, "alpha", forever}}},
	} {
		b.Run(fmt.Sprintf("%s/%dHz", w.name, w.frequency), func(b *testing.B) {
			top := testbed.NewCgroup(b)
			for i := range runtime.NumCPU() {
				command := w.commands[i%len(w.commands)]
				top.Child(fmt.Sprintf("busy-%d.service", i)).Start(command[0], command[1:]...)
			}
			on := w.name != "20-deep-no-languages"
			cost := measure(b, fmt.Sprintf("samplers: [{frequency: %d}], languages: {python: {enabled: %t}, node: {enabled: %[2]t}, jit: {enabled: %[2]t}, go_labels: {enabled: %[2]t}}", w.frequency, on))
			b.ReportMetric(float64(cost.bpf.Microseconds())/cost.samples, "BPF-µs/sample")
			b.ReportMetric(float64(cost.agent.Microseconds())/cost.samples, "agent-µs/sample")
			b.ReportMetric(float64((cost.bpf+cost.agent).Microseconds())/cost.samples, "µs/sample")
			b.ReportMetric(cost.samples, "samples")
		})
	}
}

// BenchmarkFirstSamplesOfChromium is all that the agent spends in the interval
// in which a browser first runs: on its one large binary and on every library.
func BenchmarkFirstSamplesOfChromium(b *testing.B) {
	b.Run("libc-new", func(b *testing.B) { firstSamplesOfChromium(b, false) })
	b.Run("libc-known", func(b *testing.B) { firstSamplesOfChromium(b, true) })
}

func firstSamplesOfChromium(b *testing.B, libcKnown bool) {
	const chromium = "/usr/lib/chromium/chromium"
	testbed.Run(b, chromium, "--version")
	program, browser := testbed.Stacks(b, "gcc"), testbed.NewCgroup(b)
	a := newAgent(b).start(fmt.Sprintf("cgroups: {include: [%s]}", browser.Path))
	secondInterval := time.After(interval + time.Second)
	if libcKnown {
		browser.Run(program, "libc", "500")
	}
	<-secondInterval
	samples, cpu, memory := a.count("samples_delivered"), a.cgroup.CPUTime(), sumField(b, a.PID, "status", "VmRSS")
	require.NoError(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", a.PID), []byte("5"), 0)) // resets VmHWM

	end := time.After(interval)
	browser.Run("unshare", "--net", "sh", "-c", `exec "$@" > /dev/null 2>&1`, "sh", chromium, "--headless", "--no-sandbox", "--user-data-dir="+b.TempDir(),
		"--dump-dom", `data:text/html,<script>for (const end = Date.now() + 3000; Date.now() < end;) JSON.stringify([end])</script>`)
	<-end
	b.ReportMetric(0, "ns/op")
	b.ReportMetric((a.cgroup.CPUTime() - cpu).Seconds(), "CPU-s")
	b.ReportMetric(float64(sumField(b, a.PID, "status", "VmHWM")-memory)/1024, "MiB")
	b.ReportMetric(a.count("samples_delivered")-samples, "samples")
	b.ReportMetric(100*a.count("stacks", `end="complete"`)/a.count("stacks"), "%complete")
}

// BenchmarkIdleTargets runs builtin:local with 1,000 targets that do nothing.
func BenchmarkIdleTargets(b *testing.B) {
	top := testbed.NewCgroup(b)
	for i := range 1000 {
		top.Child(fmt.Sprintf("idle-%d.service", i)).Start("sleep", "3600")
	}
	measure(b, "")
}

type cost struct {
	agent, bpf time.Duration
	samples    float64
}

func measure(b *testing.B, settings string) cost { return measureAgent(b, newAgent(b), settings) }

func measureAgent(b *testing.B, a *agent, settings string) cost {
	statistics, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	require.NoError(b, err)
	defer statistics.Close()
	a.start(settings)
	spent := func() cost {
		return cost{agent: a.cgroup.CPUTime(), bpf: time.Duration(sumField(b, a.PID, "fdinfo/*", "run_time_ns"))}
	}

	// The first interval reads the workloads' symbols. The window starts and ends between two exports.
	time.Sleep(interval + interval/2)
	samples := a.count("samples_delivered")
	before, peak := spent(), 0
	for range window / time.Second {
		time.Sleep(time.Second)
		peak = max(peak, sumField(b, a.PID, "status", "RssAnon")<<10)
	}
	after := spent()
	c := cost{after.agent - before.agent, after.bpf - before.bpf, a.count("samples_delivered") - samples}
	require.Zero(b, a.count("samples_lost"))

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(c.agent+c.bpf).Seconds()/window.Seconds(), "%core")
	b.ReportMetric(float64(peak+sumField(b, a.PID, "fdinfo/*", "memlock"))/mib, "MiB")
	return c
}

// sumField adds up a field over a process's files in /proc.
func sumField(b testing.TB, pid int, pattern, field string) (total int) {
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))
	require.NoError(b, err)
	line := regexp.MustCompile(`(?m)^` + field + `:\s+(\d+)`)
	for _, file := range files {
		text, _ := os.ReadFile(file)
		if match := line.FindSubmatch(text); match != nil {
			value, _ := strconv.Atoi(string(match[1]))
			total += value
		}
	}
	require.Positive(b, total, field)
	return total
}

func (a *agent) anonymousMiB() float64 {
	return float64(sumField(a.t, a.PID, "status", "RssAnon")) / 1024
}
