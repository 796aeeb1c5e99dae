package testbed

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// InGuest reports whether this is a QEMU guest of `make test-kernels`, where
// tests may change the whole machine, and where there is no compiler.
func InGuest() bool { return os.Getenv("TESTBED_GUEST") != "" }

// Lacks skips a test for lack of something, except in CI, where nothing may be lacking.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// NeedRoot is for tests that use the kernel's privileged interfaces.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Lacks(t, "root")
	}
}

// NeedGuest is for tests that change the whole machine.
func NeedGuest(t testing.TB) {
	t.Helper()
	if !InGuest() {
		t.Skip("this test runs only in `make test-kernels`")
	}
}

// Run runs a tool and returns its output.
func Run(t testing.TB, tool string, arguments ...string) string {
	t.Helper()
	if _, err := exec.LookPath(tool); err != nil {
		Lacks(t, tool)
	}
	out, err := exec.Command(tool, arguments...).CombinedOutput()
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
