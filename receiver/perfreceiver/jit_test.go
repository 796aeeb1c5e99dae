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

func TestNodeWithItsFlags(t *testing.T) {
	testbed.Run(t, "node", "--version")
	// What Node compiled during the test would not reach its jitdump in time, so there it compiles everything once.
	for name, flag := range map[string]string{"perf map": "--perf-basic-prof", "jitdump": "--perf-prof --always-sparkplug --no-opt"} {
		t.Run(name, func(t *testing.T) {
			top := testbed.NewCgroup(t)
			process := inContainer(t, top, "hot.js", "exec node --interpreted-frames-native-stack "+flag+" hot.js")
			a := startAgent(t, top)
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

func TestJavaWithItsFlags(t *testing.T) {
	top, process, writeMap := startJava(t, "-XX:+PreserveFramePointer")
	writeMap()
	a := startAgent(t, top)
	process.Resume().Wait()
	assertHot(t, a.finish(), "jvm", "int Hot.hot(int, int)", "int Hot.middle(int, int)", "int Hot.outer(int, int)")
}

func TestTheStatusPageNamesTheFlagsThatARuntimeLacks(t *testing.T) {
	lacking := func(r status.Runtime) bool { return r.Lack != "" }
	t.Run("node", func(t *testing.T) {
		testbed.Run(t, "node", "--version")
		top := testbed.NewCgroup(t)
		a := startAgent(t, top)
		inContainer(t, top, "hot.js", "exec node hot.js")
		assert.Contains(t, a.runtimesOf(lacking).Lack, "--perf-basic-prof")
	})
	t.Run("java", func(t *testing.T) {
		top, process, writeMap := startJava(t, "")
		writeMap()
		a := startAgent(t, top)
		process.Resume()
		assert.Equal(t, status.Runtime{Name: "Java", Lack: "callers are missing: start it with -XX:+PreserveFramePointer"}, a.runtimesOf(lacking))
	})
}
