package objfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

const byID = "/usr/lib/debug/.build-id/ab/cdef.debug"

// split returns a stripped program, which links to shop.debug, and that file.
func split(t *testing.T) (program, debug string) {
	program, debug = testbed.CWorkload(t, "loop", "-g", "-Wl,--build-id=0xabcdef"), t.TempDir()+"/shop.debug"
	testbed.SplitDebug(t, program, debug)
	return program, debug
}

// findFor looks for the debug files of a program that was mapped from /app/shop.
func findFor(t *testing.T, program, root string, own bool, host string) located {
	file, err := Open(program)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	s := search{Mapped: Mapped{Source: Source{Path: "/app/shop"}}, found: located{file: file}}
	s.findDebugFiles(root, own, []string{host})
	return s.found
}

func TestWhereDebugFilesAreFound(t *testing.T) {
	program, debug := split(t)
	for _, c := range []struct {
		path                string
		inRoot, onHost, own bool
		found               bool
	}{
		{path: byID, inRoot: true, own: true, found: true},
		{path: "/app/shop.debug", inRoot: true, own: true, found: true},
		{path: "/app/.debug/shop.debug", inRoot: true, own: true, found: true},
		{path: "/usr/lib/debug/app/shop.debug", inRoot: true, found: true},
		{path: byID, inRoot: true, onHost: true, own: true, found: true},
		{path: byID, onHost: true, found: true},
		{path: "/usr/lib/debug/app/shop.debug", onHost: true, found: true},
		{path: "/app/shop.debug", onHost: true, own: true},
		{path: "/app/shop.debug", inRoot: true},
	} {
		root, host := t.TempDir(), t.TempDir()
		for dir, wanted := range map[string]bool{root: c.inRoot, host: c.onHost} {
			if wanted {
				testbed.Copy(t, debug, dir+c.path)
			}
		}
		found := findFor(t, program, root, c.own, host)
		assert.Equal(t, c.found, found.file.Debug != nil, "%+v", c)
		assert.Equal(t, c.found && c.inRoot, found.ambiguous, "only the host's files are shared: %+v", c)
	}

	host := t.TempDir()
	testbed.Copy(t, debug, host+byID)
	assert.False(t, findFor(t, program, host, true, host).ambiguous)
	testbed.Copy(t, testbed.CWorkload(t, "another_build", "-g"), host+byID)
	assert.Nil(t, findFor(t, program, host, true, host).file.Debug)
}

func TestASupplementIsFoundBesideItsDebugFileButNotAnywhereOnTheHost(t *testing.T) {
	for link, onHost := range map[string]bool{"../../.dwz/common": true, "/usr/lib/debug/.dwz/common": true, "/usr/lib/debug/../../../common": false} {
		program, common, dir := testbed.CWorkload(t, "loop", "-g", "-Wl,--build-id=0xabcdef"), t.TempDir()+"/common", t.TempDir()
		testbed.Run(t, "dwz", "-m", common, "-M", link, program, testbed.CWorkload(t, "other", "-g"))
		testbed.SplitDebug(t, program, dir+byID)
		testbed.Copy(t, common, dir+"/usr/lib/debug/.dwz/common")
		testbed.Copy(t, common, dir+"/common")
		assert.NotNil(t, findFor(t, program, dir, true, t.TempDir()).file.Debug.Supplement, link)
		assert.Equal(t, onHost, findFor(t, program, t.TempDir(), true, dir).file.Debug.Supplement != nil, link)
	}
}

// opens returns a function that reports whether a file has been opened since.
func opens(t *testing.T, path string) func() bool {
	watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	require.NoError(t, err)
	t.Cleanup(func() { _ = unix.Close(watch) })
	_, err = unix.InotifyAddWatch(watch, path, unix.IN_OPEN)
	require.NoError(t, err)
	return func() bool {
		n, _ := unix.Read(watch, make([]byte, 4096))
		return n > 0
	}
}

func TestNoLinkOpensAFileOutsideTheRoot(t *testing.T) {
	program, debug := split(t)
	root, host := t.TempDir(), filepath.Dir(debug)
	testbed.Copy(t, debug, host+"/app/shop.debug")
	opened, openedOnHost := opens(t, debug), opens(t, host+"/app/shop.debug")
	for link, destination := range map[string]string{byID: debug, "/app/shop.debug": strings.Repeat("../", 20) + debug, "/app/.debug": host} {
		require.NoError(t, os.MkdirAll(filepath.Dir(root+link), 0o755))
		require.NoError(t, os.Symlink(destination, root+link))
	}
	assert.Nil(t, findFor(t, program, root, true, host).file.Debug)

	section := t.TempDir() + "/link"
	require.NoError(t, os.WriteFile(section, []byte("../../../../shop.debug\x00\x001234"), 0o600))
	testbed.Run(t, "objcopy", "--update-section", ".gnu_debuglink="+section, program)
	assert.Nil(t, findFor(t, program, root, true, host).file.Debug)

	assert.False(t, opened() || openedOnHost())
	testbed.Copy(t, debug, t.TempDir()+"/copy")
	assert.True(t, opened(), "the watch works")
}

func TestAFIFOIsNotOpened(t *testing.T) {
	program, _ := split(t)
	root := t.TempDir()
	require.NoError(t, os.Mkdir(root+"/app", 0o755))
	require.NoError(t, unix.Mkfifo(root+"/app/shop.debug", 0o600))
	opened := opens(t, root+"/app/shop.debug")
	assert.Nil(t, findFor(t, program, root, true, t.TempDir()).file.Debug)
	assert.False(t, opened())
}
