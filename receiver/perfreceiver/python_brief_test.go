//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language/cpython"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// assertMostlyPython goes by the samples that run Python code. How many fall in a process's start and end is chance.
func assertMostlyPython(t *testing.T, name string, samples testbed.Samples) {
	t.Helper()
	running := samples.Where(func(s testbed.Sample) bool {
		return len(callPath(s)) > 0 || slices.Contains(s.Functions, "_PyEval_EvalFrameDefault")
	})
	marked := running.In(cpython.IncompleteMark)
	t.Logf("%s: %v of %v run Python, and %v of that is marked", name, running.CPU(), samples.CPU(), marked.CPU())
	assert.LessOrEqual(t, marked.CPU().Seconds()/running.CPU().Seconds(), 0.1, name)
	for _, s := range running {
		require.NotEmpty(t, callPath(s), s.Functions)
	}
}

func atTheDefaultRate(c *Config) { c.Samplers = createDefaultConfig().(*Config).Samplers }

func TestBriefPythonScriptsHaveTheirFramesAtTheDefaultRate(t *testing.T) {
	if testbed.InGuest() {
		t.Skip("an emulated CPU takes longer to start the interpreter than to run the script")
	}
	p := newPython(t, debianPython)
	embedder := p.dir + "/embedder"
	testbed.Run(t, "gcc", "-O2", "-o", embedder, "testdata/dlopen.c", "-ldl")
	commands := map[string][]string{
		"static": {debianPython},
		"shared": p.shared(),
		"loaded": {"env", "PYTHONHOME=" + p.ask("sys.prefix"), embedder, p.ask("sysconfig.get_config_var('INSTSONAME')")},
	}
	top := testbed.NewCgroup(t)
	a := startAgent(t, top, atTheDefaultRate)
	for name, command := range commands {
		// Each job has a new cgroup. To lose each one's first sample would be to lose a sixth.
		for i := range 12 {
			top.Child(name+strconv.Itoa(i)).Run(command[0], slices.Concat(command[1:], []string{"-S", "testdata/brief.py", "0.3"})...)
		}
	}
	samples := a.finish()
	for name := range commands {
		assertMostlyPython(t, name, samples.Where(func(s testbed.Sample) bool { return strings.HasPrefix(s.Labels["cgroup.path"], top.Path+"/"+name) }))
	}
}

func TestForkedPythonWorkersOfAnIdleParentHaveTheirFramesAtTheDefaultRate(t *testing.T) {
	if testbed.InGuest() {
		t.Skip("an emulated CPU takes the lives of several workers to load the BPF file")
	}
	testbed.Run(t, debianPython, "--version")
	top := testbed.NewCgroup(t)
	parent := top.Child("workers").Start(debianPython, "testdata/brief.py", "0.3", "16").Waiting()
	a := startAgent(t, top, atTheDefaultRate)
	parent.Resume().Wait()
	assertMostlyPython(t, "workers", a.finish())
}
