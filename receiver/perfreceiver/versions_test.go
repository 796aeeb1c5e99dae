//go:build e2e && linux && (amd64 || arm64)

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
)

// fetched is a program that test/e2e/fetch.sh has put in place.
func fetched(t *testing.T, environment, program string) string {
	path, err := filepath.Abs(filepath.Join("../../.cache/e2e", environment, "bin", program))
	require.NoError(t, err)
	require.FileExists(t, path, "run test/e2e/fetch.sh")
	return path
}

func TestVersionsOfPython(t *testing.T) {
	for _, version := range []string{"3.9", "3.10", "3.11", "3.12", "3.13", "3.14"} {
		t.Run(version, func(t *testing.T) {
			p := newPython(t, fetched(t, "python-"+version, "python"))
			t.Run("static", p.testTree)
			t.Run("shared", p.testShared)
			t.Run("churn", p.testChurn)
			t.Run("py-spy", p.testAgainstPySpy)
		})
	}
	t.Run("3.8", func(t *testing.T) { assertPythonStaysNative(t, fetched(t, "python-3.8", "python"), "only versions") })
	t.Run("3.14t", func(t *testing.T) { assertPythonStaysNative(t, fetched(t, "python-3.14t", "python"), "free-threaded") })
}

// testAgainstPySpy has both profilers watch one run.
func (p python) testAgainstPySpy(t *testing.T) {
	top, folded := testbed.NewCgroup(t), filepath.Join(t.TempDir(), "folded")
	process := top.Child("python").Start(p.program, p.dir+"/tree.py", "steady", "2500").Waiting()
	a := startAgent(t, top)
	process.Resume()
	testbed.Run(t, fetched(t, "py-spy", "py-spy"), "record", "--pid", strconv.Itoa(process.PID), "--rate", "499", "--format", "raw", "--output", folded)
	samples := a.finish()
	text, err := os.ReadFile(folded)
	require.NoError(t, err)
	for theirs, ours := range map[string]string{"total": "Cart.total", "größe": "Cart.größe", "generate": "generate", "drive": "drive", "extend": "extend"} {
		var in, all float64
		for line := range strings.Lines(string(text)) {
			count, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			if all += count; strings.Contains(line, theirs+" (") {
				in += count
			}
		}
		t.Logf("%s: %.1f%%, and %.1f%% of py-spy's %.0f samples", ours, 100*samples.Share(ours), 100*in/all, all)
		assert.InDelta(t, in/all, samples.Share(ours), 0.03, ours)
	}
}

func TestVersionsOfGo(t *testing.T) {
	for _, version := range []string{"1.21.13", "1.22.12", "1.23.12", "1.24.9", "1.25.3"} {
		t.Run(version, func(t *testing.T) {
			dir := t.TempDir()
			testbed.Copy(t, "../../internal/testbed/testdata/labels/main.go", dir+"/main.go")
			testbed.Run(t, "env", "-C", dir, "-u", "GOROOT", "GOTOOLCHAIN=go"+version, "CGO_ENABLED=0", "go", "build", "-ldflags=-s -w", "-o", "labels", "main.go")
			assertLabels(t, dir+"/labels")
			b := goBuilder{toolchain: "go" + version}
			t.Run("library", b.testLibrary)
			t.Run("program", b.testProgram)
			t.Run("threads", b.testThreads)
		})
	}
}

// A plugin needs a build of the standard library of its own, which is why it is tested here.
func TestVersionsOfGoAsAPlugin(t *testing.T) {
	b := goBuilder{t, "local"}
	command := []string{b.build("goplugin"), "nested", forEver, b.build("golibrary", "-buildmode=plugin")}
	relay := slices.Concat([]string{"fixture.Callback"}, fromC, []string{"c_relay"}, toC)
	calls := slices.Concat([]string{"fixture.leaf"}, slices.Repeat(relay, 3), []string{"fixture.work", "main.main", "$runtime.goexit"})
	b.run(goCase{"plugin", command, "nested", calls})
}
