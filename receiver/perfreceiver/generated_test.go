//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestGeneratedCodeKeepsItsNativeCallers(t *testing.T) {
	top := testbed.NewCgroup(t)
	a := startAgent(t, top)
	var names []string
	var replaced []*testbed.Process
	// Where the callers keep frame pointers, following one passes over a caller and still reaches the entry point.
	for _, flag := range []string{"-fomit-frame-pointer", "-fno-omit-frame-pointer"} {
		program := buildC(t, "generator.c", "generator", flag, "-Wl,-z,execstack")
		for _, shape := range []string{"bare", "frameless", "clobbering", "framed", "opaque", "nested"} {
			name := shape + flag
			names = append(names, name)
			p := top.Child(name).Start(program, shape).Waiting().Resume().Waiting()
			if shape == "frameless" {
				replaced = append(replaced, p)
			}
		}
	}
	// Once their rules are known, these put code with a larger frame in the same place.
	testbed.WaitFor(t, "the last one's samples", func() bool { return len(a.delivered().Of(top.Path+"/"+names[len(names)-1])) > 0 })
	for _, p := range replaced {
		p.Resume().Waiting()
	}
	all := a.finish()
	for _, name := range names {
		samples := all.Of(top.Path + "/" + name).In("[anonymous]")
		want := []string{"inner", "outer", "main"}
		assertNearlyAll(t, samples, name, func(s testbed.Sample) bool {
			return strings.HasPrefix(name, "opaque") || slices.Contains(s.Functions, "_start")
		})
		for _, s := range samples {
			callers := s.Functions[slices.Index(s.Functions, "[anonymous]")+1:]
			callers = slices.DeleteFunc(slices.Clone(callers), func(f string) bool { return f == "[anonymous]" })
			if callers[0] != "[incomplete]" {
				assert.Equal(t, want, callers[:min(len(want), len(callers))], name)
			}
		}
	}
}

// assertPythonWork leaves out the samples that were taken before the kernel knew of the interpreter.
func assertPythonWork(t *testing.T, samples testbed.Samples, calls ...string) {
	t.Helper()
	read := samples.Where(func(s testbed.Sample) bool { return slices.Contains(s.Functions, "<module>") })
	assert.Greater(t, read.CPU(), samples.CPU()/2)
	assertNearlyAll(t, read, calls[0], func(s testbed.Sample) bool {
		return holds(s.Functions, calls) && !slices.Contains(s.Functions, "[incomplete]") &&
			!slices.ContainsFunc(s.Functions, func(f string) bool { return strings.HasPrefix(f, "py::") })
	})
}

func TestCompiledRegularExpressionsKeepTheirCallers(t *testing.T) {
	top := testbed.NewCgroup(t)
	// grep stays, since its input does not end.
	process := top.Start("sh", "-c", `echo waiting; read x; { yes 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa b c' | head -n 1500000; echo waiting; read x; } | grep --line-buffered -P '(\w+)\s(\w+)\s\2\d|waiting'`).Waiting()
	a := startAgent(t, top)
	process.Resume().Waiting()
	assertNearlyAll(t, a.finish().In("[anonymous]"), "grep", func(s testbed.Sample) bool {
		return slices.Contains(s.Functions, "pcre2_match_8") && slices.Contains(s.Functions, "__libc_start_main") && !slices.Contains(s.Functions, "[incomplete]")
	})
}
