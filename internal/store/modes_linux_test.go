package store

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// othersMay returns what anyone but the owner may do with anything in a store that has a roll-up.
func othersMay(t *testing.T, s *testStore) (mode fs.FileMode) {
	s.add(numbered(0))
	s.finishFiles()
	s.rollUpAll(withRows)
	require.NoError(t, s.Close())
	require.NoError(t, filepath.Walk(s.dir, func(_ string, info fs.FileInfo, err error) error {
		mode |= info.Mode() & 0o077
		return err
	}))
	return mode
}

func TestANewStoreIsItsOwnersAlone(t *testing.T) {
	assert.Zero(t, othersMay(t, openStore(t, filepath.Join(t.TempDir(), "a", "b"), Options{})))

	hostPath := t.TempDir()
	require.NoError(t, os.Chmod(hostPath, 0o755))
	assert.Zero(t, othersMay(t, openStore(t, hostPath, Options{})))
}

func TestAStoreThatWasSharedStaysSo(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	s := openStore(t, t.TempDir(), Options{})
	require.NoError(t, os.Chmod(filepath.Join(s.dir, versionFile), 0o640))
	s.add(numbered(0))
	info, err := os.Stat(segmentFiles(t, s.dir)[0])
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o640), info.Mode())
}
