//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// buildC compiles a file of testdata.
func buildC(t *testing.T, source, name string, flags ...string) string {
	built := filepath.Join(t.TempDir(), name)
	testbed.Run(t, "gcc", append([]string{"-O2", "-g", "-o", built, "testdata/" + source}, flags...)...)
	return built
}

// assertNearlyAll allows for the samples that a program takes on its way to its work.
func assertNearlyAll(t *testing.T, samples testbed.Samples, name string, right func(testbed.Sample) bool) {
	t.Helper()
	require.NotEmpty(t, samples, name)
	wrong := samples.Where(func(s testbed.Sample) bool { return !right(s) })
	if !assert.LessOrEqual(t, wrong.CPU(), samples.CPU()/20, name) {
		t.Log(slices.MaxFunc(wrong, func(a, b testbed.Sample) int { return int(a.CPU - b.CPU) }).Functions)
	}
}

// inFile is true if a function has the file's path and a line of its source.
func inFile(s testbed.Sample, function, file string) bool {
	frame := s.Frames[slices.Index(s.Functions, function)]
	return frame.File == file && strings.HasSuffix(frame.Source, "padded.c") && frame.Line > 0
}

func TestMovedTextKeepsItsFile(t *testing.T) {
	padded := func(name string, flags ...string) string {
		return buildC(t, "padded.c", name, append(flags, "-fno-toplevel-reorder")...)
	}
	mover, pie := buildC(t, "mover.c", "mover.so", "-shared", "-fPIC"), padded("pie")
	library, deleted := padded("libwork.so", "-DLIBRARY", "-shared", "-fPIC"), padded("libwork.so", "-DLIBRARY", "-shared", "-fPIC")
	type move struct {
		how, program, library string
		fork                  bool
	}
	moves := map[string]move{
		"mremap":      {how: "mremap anonymous whole -", program: pie},
		"fixed":       {how: "fixed anonymous whole -", program: padded("fixed", "-no-pie")},
		"middle":      {how: "fixed anonymous middle -", program: pie},
		"all":         {how: "fixed anonymous all -", program: pie},
		"file":        {how: "fixed " + t.TempDir() + " middle -", program: pie},
		"with-header": {how: "fixed memfd whole -", program: padded("joined", "-Wl,-z,noseparate-code")},
		"lld":         {how: "mremap memfd whole -", program: padded("lld", "-fuse-ld=lld")},
		"fork":        {how: "fixed anonymous whole -", program: pie, fork: true},
		"library":     {how: "fixed anonymous middle libwork", program: padded("host", "-DHOST", library), library: library},
		"deleted":     {how: "fixed anonymous whole libwork", program: padded("host", "-DHOST", deleted), library: deleted},
	}
	files := map[string]string{}
	for name, m := range moves {
		files[name] = m.program
		if m.library != "" {
			files[name] = m.library
		}
	}
	top, processes := testbed.NewCgroup(t), []*testbed.Process(nil)
	start := func(when string) {
		for name, m := range moves {
			command := []string{"LD_PRELOAD=" + mover, "MOVE=" + m.how, m.program}
			if m.fork {
				command = append(command, "fork")
			}
			processes = append(processes, top.Child(when+name).Start("env", command...).Waiting())
		}
	}
	start("before-")
	a := startAgent(t, top)
	start("during-")
	require.NoError(t, os.Remove(deleted))
	for _, p := range processes {
		p.Resume().Waiting()
	}
	samples := a.finish()
	for name, file := range files {
		for _, when := range []string{"before-", "during-"} {
			// Start-up runs in the loader, and the mover in its own library.
			working := samples.Of(top.Path + "/" + when + name).Where(func(s testbed.Sample) bool {
				return slices.ContainsFunc(s.Functions, func(f string) bool {
					return f == "main" || f == "leaf" || f == "[anonymous]" || strings.Contains(f, "text")
				})
			})
			assertNearlyAll(t, working, when+name, func(s testbed.Sample) bool {
				return holds(s.Functions, []string{"leaf", "outer", "main", "$_start"}) && inFile(s, "leaf", file)
			})
		}
	}
}

func TestOtherCodeWhereALibraryWasStaysAnonymous(t *testing.T) {
	library := buildC(t, "padded.c", "libwork.so", "-fno-toplevel-reorder", "-fno-stack-protector", "-DLIBRARY", "-shared", "-fPIC")
	top, program := testbed.NewCgroup(t), buildC(t, "padded.c", "program")
	a := startAgent(t, top)
	top.Start(program, "unload", library).Waiting().Resume().Waiting()
	samples := a.finish()
	assert.Empty(t, samples.In("leaf"))
	assertNearlyAll(t, samples.In("main"), "unloaded", func(s testbed.Sample) bool { return holds(s.Functions, []string{"[anonymous]", "main", "$_start"}) })
}

func TestAMovedInterpreterIsRecognised(t *testing.T) {
	testbed.Run(t, debianPython, "--version")
	top, mover := testbed.NewCgroup(t), buildC(t, "mover.c", "mover.so", "-shared", "-fPIC")
	process := top.Start("env", "LD_PRELOAD="+mover, "MOVE=mremap anonymous whole -", debianPython, "testdata/generated.py", "spin").Waiting()
	a := startAgent(t, top)
	process.Resume().Waiting().Resume().Waiting()
	assertPythonWork(t, a.finish(), "spin", "outer", "main", "Py_BytesMain", "__libc_start_main")
}
