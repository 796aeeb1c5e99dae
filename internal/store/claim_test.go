package store

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

func TestARemovedDirectoryIsMadeAgain(t *testing.T) {
	s := sealedFiles(t, []int{0}).reopen()
	s.add(numbered(1))
	require.NoError(t, os.RemoveAll(s.dir))
	assert.Empty(t, s.Holdings())

	assert.Equal(t, Appended{Stored: 2}, s.add(numbered(1), numbered(2)))
	assert.Equal(t, sumsOf(1, 2), s.fold(all("cpu")))
	assert.EqualValues(t, 4096, s.Size())
	assert.FileExists(t, filepath.Join(s.dir, versionFile))
	assert.Len(t, s.damage, 1)
	_, err := Open(s.dir, Options{})
	assert.ErrorContains(t, err, "another exporter is writing")
}

func TestARemovedLockFileCostsNoProfile(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(numbered(0))
	require.NoError(t, os.Remove(filepath.Join(s.dir, lockFile)))
	assert.Equal(t, Appended{Stored: 1, Duplicates: 1}, s.add(numbered(0), numbered(1)))
	assert.Equal(t, sumsOf(0, 1), s.fold(all("cpu")))
}

func TestADirectoryThatAnotherWriterRemadeIsLeftToIt(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(numbered(0))
	require.NoError(t, os.RemoveAll(s.dir))
	other := openStore(t, s.dir, Options{})
	other.add(numbered(1))
	_, err := s.Append(t.Context(), storetest.Message(numbered(2)))
	require.ErrorContains(t, err, "another exporter is writing")

	require.NoError(t, other.Close())
	s.add(numbered(2))
	assert.Equal(t, sumsOf(1, 2), s.fold(all("cpu")))
}
