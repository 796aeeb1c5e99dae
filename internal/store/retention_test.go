package store

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

func TestRetentionByAge(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{MaxAge: 8 * time.Hour})
	for i := range 12 {
		s.now = s.now.Add(time.Hour)
		s.add(numbered(i))
	}
	now := s.now
	s = s.reopen()
	s.now = now.Add(time.Minute)
	require.NoError(t, s.Maintain())
	assert.Equal(t, sumsOf(4, 5, 6, 7, 8, 9, 10, 11), s.fold(all("cpu")))
	assert.Equal(t, map[DeleteReason]int64{DeletedForAge: 4}, s.deleted)

	s.add(numbered(12))
	s.now = s.now.Add(9 * time.Hour)
	require.NoError(t, s.Maintain())
	assert.Empty(t, segmentFiles(t, s.dir), "the file that was open goes too")
	assert.Empty(t, s.streams)
	assert.Empty(t, s.Holdings())
}

func TestRetentionBySizeKeepsTheNewest(t *testing.T) {
	const limit, messages = 256 << 10, 300
	s := openStore(t, t.TempDir(), Options{MaxSize: limit})
	fleet := storetest.NewFleet(1)
	var size int64
	for i := range messages {
		s.now = s.now.Add(time.Second)
		s.addMessage(fleet.Message(numbered(i).Start, 0, 2))
		size = directorySize(t, s.dir)
		require.LessOrEqual(t, size, int64(limit))
	}
	assert.Greater(t, size, int64(limit/2))
	held := s.Holdings()[0]
	assert.Positive(t, s.deleted[DeletedForSize])
	assert.EqualValues(t, 2*messages, held.Profiles+s.deleted[DeletedForSize])
	assert.True(t, held.Start.Equal(numbered(messages-int(held.Profiles)/2).Start))
}

func TestTheLatestAppendOutlivesTheSizeLimit(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{MaxSize: 1})
	for i := range 3 {
		s.add(numbered(i))
		require.NoError(t, s.Maintain())
		assert.Equal(t, sumsOf(i), s.fold(all("cpu")))
	}
}

func TestFilesThatAreNotTheStoresAreLeftAlone(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{MaxAge: time.Hour, MaxSize: 1})
	s.add(numbered(0))
	require.NoError(t, s.Close())
	own := segmentFiles(t, s.dir)[0]
	foreign := map[string][]byte{
		"notes.txt":                         []byte("mine"),
		"keep.pb.gz":                        readFile(t, own),
		"cpu-20200101T000000Z-000007.pb.gz": readFile(t, own),
		"dup-20200101T000000Z-000001.pb.gz": readFile(t, own),
		"cpu-20200101T000000Z-000008.pb.gz": []byte("only the name fits"),
		"cpu-20200101T000000Z-000009.pb.gz": {},
	}
	for name, content := range foreign {
		require.NoError(t, os.WriteFile(filepath.Join(s.dir, name), content, 0o600))
	}
	outside := filepath.Join(t.TempDir(), "outside")
	require.NoError(t, os.WriteFile(outside, readFile(t, own), 0o600))
	require.NoError(t, os.Symlink(outside, filepath.Join(s.dir, "link-20200101T000000Z-000001.pb.gz")))

	s = s.reopen()
	assert.Equal(t, sumsOf(0), s.fold(all("cpu")), "no copy is counted")
	assert.Len(t, s.damage, 4)
	s.now = s.now.Add(48 * time.Hour)
	require.NoError(t, s.Maintain())
	assert.NoFileExists(t, own)
	for name, content := range foreign {
		assert.Equal(t, content, readFile(t, filepath.Join(s.dir, name)), name)
	}
}

func directorySize(t testing.TB, dir string) (size int64) {
	for _, file := range segmentFiles(t, dir) {
		info, err := os.Stat(file)
		require.NoError(t, err)
		size += info.Size()
	}
	return size
}

func TestACopyOfAStoreKeepsItsAge(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	for i := range 2 { // The first file is sealed, and the second is not.
		s.now = epoch.Add(time.Duration(i) * time.Hour)
		s.add(numbered(i))
	}
	s = openStore(t, copyDir(t, s.dir), Options{MaxAge: 24 * time.Hour}).reopen()
	for i, want := range []sums{sumsOf(0, 1), sumsOf(1), {}} {
		s.now = epoch.Add(time.Duration(24+i) * time.Hour)
		require.NoError(t, s.Maintain())
		assert.Equal(t, want, s.fold(all("cpu")))
	}
}
