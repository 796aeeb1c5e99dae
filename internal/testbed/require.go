package testbed

import (
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// InGuest reports whether this is a QEMU guest of `make test-kernels`, where
// tests may change the whole machine, and where there is no compiler.
func InGuest() bool { return os.Getenv("TESTBED_GUEST") != "" }

// Lacks skips a test for lack of something, except in CI, where nothing may be lacking.
// If remedies knows the thing, the message says how to get it.
func Lacks(t testing.TB, what string) {
	t.Helper()
	// Go's test cache ignores files outside the module, but not variables that a test reads.
	// `make test` changes this one when a tool is installed, so that a cached skip does not outlast its cause.
	_ = os.Getenv("TESTBED_TOOLS")
	message := "this test needs " + what
	if how := remedy(what); how != "" {
		message += ": " + how
	}
	if os.Getenv("CI") != "" {
		t.Fatal(message)
	}
	t.Skip(message)
}

// NeedTool is for tests that run a program which is on PATH, or at an absolute path.
func NeedTool(t testing.TB, tool string) {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil {
		Lacks(t, tool)
	}
}

// NeedRoot is for tests that use the kernel's privileged interfaces.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Lacks(t, "root")
	}
	if confined() {
		Lacks(t, hostRoot)
	}
}

// NeedGuest is for tests that change the whole machine.
func NeedGuest(t testing.TB) {
	t.Helper()
	if !InGuest() {
		t.Skip("this test runs only in `make test-kernels`")
	}
}

// NeedFentry is for tests that need a kernel which is known to take fentry programs.
func NeedFentry(t testing.TB) {
	t.Helper()
	NeedGuest(t)
	if runtime.GOARCH != "amd64" {
		t.Skip("older kernels take fentry programs only on amd64")
	}
}

// Run runs a tool and returns its output. It calls Lacks if the tool is missing, or a part of a compiler.
func Run(t testing.TB, tool string, arguments ...string) string {
	t.Helper()
	NeedTool(t, tool)
	out, err := exec.Command(tool, arguments...).CombinedOutput()
	if err != nil {
		needToolchain(t, tool, arguments...)
	}
	require.NoError(t, err, "%s %q: %s", tool, arguments, out)
	return string(out)
}

// WaitFor polls until a condition holds. The limit is generous, since it is no measure of speed.
func WaitFor(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); !condition(); time.Sleep(20 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "gave up waiting for %s", what)
	}
}
