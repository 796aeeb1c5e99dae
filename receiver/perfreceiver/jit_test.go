//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

// inContainer starts a command in testdata's copy, with its own pids and its own /tmp, and waits until it is warm.
func inContainer(t *testing.T, top *testbed.Cgroup, file, command string) *testbed.Process {
	source, err := filepath.Abs("testdata/" + file)
	require.NoError(t, err)
	return top.Child("jit").Start("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec",
		"exec 3< '"+source+"'; mount -t tmpfs tmpfs /tmp; cd /tmp; cat <&3 > "+file+"; "+command).Waiting()
}

// assertHot checks the share of all a process's samples that have the hot function as their innermost generated frame, below its callers.
func assertHot(t *testing.T, samples testbed.Samples, frameType string, calls ...string) {
	t.Helper()
	right := samples.Where(func(s testbed.Sample) bool {
		var names []string
		for i, name := range s.Functions {
			if s.Frames[i].Attributes["profile.frame.type"] == frameType {
				names = append(names, name)
			}
		}
		names = slices.Compact(names)
		return len(names) >= len(calls) && slices.Equal(names[:len(calls)], calls)
	})
	share := right.CPU().Seconds() / samples.CPU().Seconds()
	t.Logf("%.1f%% of %v name the hot function and its callers", 100*share, samples.CPU())
	if !assert.GreaterOrEqual(t, share, 0.95) {
		t.Log(slices.MaxFunc(samples, func(a, b testbed.Sample) int { return int(a.CPU - b.CPU) }).Functions)
	}
}

func withoutNode(t *testing.T) func(*Config) {
	return configured(t, `languages: {node: {enabled: false}}`)
}

func TestNodeWithItsFlagsIsReadAsWithout(t *testing.T) {
	hostNode(t)
	top := testbed.NewCgroup(t)
	process := inContainer(t, top, "hot.js", "exec node --interpreted-frames-native-stack --perf-basic-prof hot.js")
	a := startAgent(t, top)
	process.Resume().Wait()
	assertHot(t, a.finish(), "v8js", "hot", "middle", "outer")
}

func TestNodeWithItsFlags(t *testing.T) {
	hostNode(t)
	// What Node compiled during the test would not reach its jitdump in time, so there it compiles everything once.
	for name, flag := range map[string]string{"perf map": "--perf-basic-prof", "jitdump": "--perf-prof --always-sparkplug --no-opt"} {
		t.Run(name, func(t *testing.T) {
			top := testbed.NewCgroup(t)
			process := inContainer(t, top, "hot.js", "exec node --interpreted-frames-native-stack "+flag+" hot.js")
			a := startAgent(t, top, withoutNode(t))
			process.Resume()
			assert.Equal(t, status.Runtime{Name: "Node.js"}, a.runtimesOf(func(status.Runtime) bool { return true }))
			process.Wait()
			samples := a.finish()
			assertHot(t, samples, "v8js", "hot", "middle", "outer")
			require.NotEmpty(t, samples.In("hot"))
			hot := samples.In("hot")[0]
			assert.Equal(t, "/tmp/hot.js", hot.Frames[slices.Index(hot.Functions, "hot")].Source)
			assert.Greater(t, samples.In("hot").Share("_start"), 0.95)
		})
	}
}

func startJava(t *testing.T, flag string) (*testbed.Cgroup, *testbed.Process, func()) {
	testbed.Run(t, "javac", "--version")
	top := testbed.NewCgroup(t)
	process := inContainer(t, top, "Hot.java", "javac Hot.java; exec java "+flag+" Hot")
	return top, process, func() {
		children, err := os.ReadFile("/proc/" + strconv.Itoa(process.PID) + "/task/" + strconv.Itoa(process.PID) + "/children")
		require.NoError(t, err)
		testbed.Run(t, "nsenter", "--target", strings.TrimSpace(string(children)), "--pid", "--mount", "jcmd", "1", "Compiler.perfmap")
	}
}

func byPerfMapAlone(t *testing.T) func(*Config) {
	return configured(t, "languages: {jvm: {enabled: false}}")
}

func TestTheStatusPageSaysThatAPerfMapIsOutOfDate(t *testing.T) {
	top, process, _ := startJava(t, "-XX:+PreserveFramePointer")
	require.NoError(t, os.WriteFile("/proc/"+strconv.Itoa(process.PID)+"/root/tmp/perf-1.map", []byte("1000 10 gone\n"), 0o600))
	a := startAgent(t, top, byPerfMapAlone(t))
	process.Resume()
	assert.Contains(t, a.runtimesOf(func(r status.Runtime) bool { return r.Lack != "" }).Lack, "out of date")
}

func TestJavaWithItsFlags(t *testing.T) {
	top, process, writeMap := startJava(t, "-XX:+PreserveFramePointer")
	writeMap()
	a := startAgent(t, top, byPerfMapAlone(t))
	process.Resume().Wait()
	assertHot(t, a.finish(), "jvm", "int Hot.hot(int, int)", "int Hot.middle(int, int)", "int Hot.outer(int, int)")
}

func TestTheStatusPageNamesTheFlagsThatARuntimeLacks(t *testing.T) {
	lacking := func(r status.Runtime) bool { return r.Lack != "" }
	t.Run("node", func(t *testing.T) {
		hostNode(t)
		top := testbed.NewCgroup(t)
		a := startAgent(t, top, withoutNode(t))
		inContainer(t, top, "hot.js", "exec node hot.js")
		assert.Contains(t, a.runtimesOf(lacking).Lack, "--perf-basic-prof")
	})
	t.Run("no way to the callers", func(t *testing.T) {
		top := testbed.NewCgroup(t)
		process := top.Start(buildC(t, "generator.c", "generator", "-fno-omit-frame-pointer", "-Wl,-z,execstack"), "opaque").Waiting()
		perfMap := "/tmp/perf-" + strconv.Itoa(process.PID) + ".map"
		require.NoError(t, os.WriteFile(perfMap, []byte("1000 10 other\n"), 0o600))
		t.Cleanup(func() { _ = os.Remove(perfMap) })
		a := startAgent(t, top)
		process.Resume()
		assert.Contains(t, a.runtimesOf(lacking).Lack, "callers are missing")
	})
}

func TestJavaWithoutFramePointersKeepsItsCallers(t *testing.T) {
	top, process, writeMap := startJava(t, "")
	writeMap()
	a := startAgent(t, top, byPerfMapAlone(t))
	process.Resume().Wait()
	assertHot(t, a.finish(), "jvm", "int Hot.hot(int, int)", "int Hot.middle(int, int)", "int Hot.outer(int, int)")
}

func TestATenantThatFillsTheCacheWithMovesLeavesAnotherItsNames(t *testing.T) {
	top, program := testbed.NewCgroup(t), buildC(t, "jitdump.c", "jitdump")
	a := startAgent(t, top)
	quiet, greedy := top.Child("quiet"), top.Child("greedy")
	process := quiet.Start(program, t.TempDir(), "quiet", "2000").Waiting().Resume().Waiting()
	testbed.WaitFor(t, "its names", func() bool { return len(a.delivered().In("quiet")) > 0 })
	for range 14 {
		greedy.Start(program, t.TempDir(), "greedy", "100000").Waiting().Resume().Waiting().Resume().Waiting()
	}
	testbed.WaitFor(t, "an eviction", func() bool { return a.count("cache_evictions", "languages") > 0 })
	before := a.delivered().Of(quiet.Path).In("quiet").CPU()
	process.Resume().Waiting()
	samples := a.finish().Of(quiet.Path)
	assert.Greater(t, samples.In("quiet").CPU(), before)
	assert.Empty(t, samples.In("[anonymous]"))
}

func TestTheStatusPageSaysThatUnknownGeneratedCodeHasNoNames(t *testing.T) {
	top, program := testbed.NewCgroup(t), buildC(t, "generator.c", "generator", "-Wl,-z,execstack")
	a := startAgent(t, top)
	top.Start(program, "bare").Waiting().Resume().Waiting()
	assert.Contains(t, a.runtimesOf(func(r status.Runtime) bool { return r.Lack != "" }).Lack, "no perf map")
}
