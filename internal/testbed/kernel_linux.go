package testbed

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// NeedSafeMode is for tests that force safe mode and sample Go. The first kernel that really gets it is 5.19.
func NeedSafeMode(t testing.TB) {
	t.Helper()
	var name unix.Utsname
	require.NoError(t, unix.Uname(&name))
	var major, minor int
	_, err := fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	require.NoError(t, err)
	if runtime.GOARCH == "arm64" && major == 5 && minor < 14 {
		t.Skip("this kernel follows only frame pointers that are aligned to 16 bytes, which Go's are not")
	}
}
