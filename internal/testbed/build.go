package testbed

import (
	_ "embed"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/otelcol-perf/otelcol-perf/"

//go:embed testdata/workload.c
var workloadC []byte

// GoWorkload builds ./workload with any extra flags for go build.
func GoWorkload(t testing.TB, flags ...string) string {
	t.Helper()
	return buildGo(t, "internal/testbed/workload", t.TempDir(), "CGO_ENABLED=0", flags)
}

// CgoWorkload builds ./workload with cgo enabled, as an external linker needs.
func CgoWorkload(t testing.TB, flags ...string) string {
	t.Helper()
	needToolchain(t, "gcc")
	return buildGo(t, "internal/testbed/workload", t.TempDir(), "CGO_ENABLED=1", flags)
}

// Agent builds the distribution into a directory.
func Agent(t testing.TB, dir string) string {
	t.Helper()
	return buildGo(t, "cmd/otelcol-perf", dir, "CGO_ENABLED=0", nil)
}

func buildGo(t testing.TB, pkg, dir, cgo string, flags []string) string {
	t.Helper()
	binary := filepath.Join(dir, path.Base(pkg))
	if InGuest() && len(flags) == 0 {
		Copy(t, path.Base(pkg), binary) // built beforehand, into the working directory
		return binary
	}
	Run(t, "go", "version")
	build := exec.Command("go", append(append([]string{"build", "-buildvcs=false", "-o", binary}, flags...), module+pkg)...)
	build.Env = append(os.Environ(), cgo)
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return binary
}

// CWorkload builds testdata/workload.c with frame pointers. It spends its time
// in a function of the given name, twenty calls deep.
func CWorkload(t testing.TB, function string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	source, binary := filepath.Join(dir, "workload.c"), filepath.Join(dir, function)
	require.NoError(t, os.WriteFile(source, workloadC, 0o600))
	arguments := []string{"-O1", "-fno-omit-frame-pointer", "-pthread", "-DSPIN=" + function, "-o", binary, source}
	Run(t, "gcc", append(arguments, flags...)...)
	return binary
}

// Copy copies a program.
func Copy(t testing.TB, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Dir(to), 0o755))
	require.NoError(t, os.WriteFile(to, data, 0o755))
}

// Shop builds ./shop.
func Shop(t testing.TB) string {
	t.Helper()
	return buildGo(t, "internal/testbed/shop", t.TempDir(), "CGO_ENABLED=0", nil)
}

// Labeller builds testdata/labels, stripped.
func Labeller(t testing.TB) string {
	t.Helper()
	flags := []string{"-ldflags=-s -w"}
	if InGuest() {
		flags = nil
	}
	return buildGo(t, "internal/testbed/testdata/labels", t.TempDir(), "CGO_ENABLED=0", flags)
}
