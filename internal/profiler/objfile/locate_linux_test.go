package objfile

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestAPathLeadsOnlyToTheVeryFileThatWasMapped(t *testing.T) {
	root, outside := t.TempDir(), t.TempDir()+"/program"
	testbed.Copy(t, "/proc/self/exe", root+"/program")
	testbed.Copy(t, "/proc/self/exe", outside)
	require.NoError(t, os.Symlink(outside, root+"/absolute"))
	require.NoError(t, os.Symlink("../../../../../../.."+outside, root+"/relative"))
	require.NoError(t, unix.Mkfifo(root+"/fifo", 0o600))
	later := time.Now().Add(time.Second)

	for _, c := range []struct {
		path, mapped string
		mappedAt     time.Time
		want         bool
	}{
		{"/program", root + "/program", later, true},
		{"/program", root + "/program", later.Add(-time.Hour), false},
		{"/program", outside, later, false},
		{"/absolute", outside, later, false},
		{"/relative", outside, later, false},
		{"/fifo", root + "/fifo", later, false},
	} {
		var st unix.Stat_t
		require.NoError(t, unix.Stat(c.mapped, &st))
		source := Source{Device: perf.Device(unix.Major(st.Dev), unix.Minor(st.Dev)), Inode: st.Ino, Path: c.path}
		s := search{Mapped: Mapped{Source: source}, mappedAt: c.mappedAt}
		if assert.Equal(t, c.want, s.tryRoot(root), "%+v", c) && c.want {
			assert.NoError(t, s.found.file.disk.Close())
		}
	}
}
