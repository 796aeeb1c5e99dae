package store

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

// unsealed returns the name and bytes of a file with three appends, and where each ends.
func unsealed(t *testing.T) (name string, content []byte, ends []int) {
	s := openStore(t, t.TempDir(), Options{})
	for i := range 3 {
		s.add(numbered(i))
		content = readFile(t, segmentFiles(t, s.dir)[0])
		ends = append(ends, len(content))
	}
	return filepath.Base(segmentFiles(t, s.dir)[0]), content, ends
}

func openFile(t *testing.T, dir, name string, content []byte) *testStore {
	for _, file := range segmentFiles(t, dir) {
		require.NoError(t, os.Remove(file))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	return openStore(t, dir, Options{})
}

func TestAnAppendTornAtAnyByteIsCutOff(t *testing.T) {
	name, content, ends := unsealed(t)
	dir := t.TempDir()
	for size := ends[1] + 1; size < ends[2]; size++ {
		// A power cut can leave the length on disk without the data.
		zeroed := append(slices.Clone(content[:size]), make([]byte, ends[2]-size)...)
		for _, torn := range [][]byte{content[:size], zeroed} {
			if slices.Equal(torn, content) {
				continue
			}
			s := openFile(t, dir, name, torn)
			require.Equal(t, sumsOf(0, 1), s.fold(all("cpu")), size)
			require.Equal(t, sumsOf(0, 1), foldFiles(t, dir, "cpu"), size)
			require.Len(t, s.damage, 1)
			require.NoError(t, s.Close())
		}
	}
	s := openFile(t, dir, name, content[:ends[2]-1])
	assert.Equal(t, Appended{Stored: 1, Duplicates: 1}, s.add(numbered(1), numbered(2)))
	s = s.reopen()
	assert.Equal(t, sumsOf(0, 1, 2), s.fold(all("cpu")))
	assert.Empty(t, s.damage)
}

func TestDamageAtAnyByteInventsNothingAndCutsNothing(t *testing.T) {
	name, content, ends := unsealed(t)
	dir, keptTheLast := t.TempDir(), false
	for at := range ends[1] {
		damaged := slices.Clone(content)
		damaged[at] ^= 0x10
		s := openFile(t, dir, name, damaged)
		got := s.fold(all("cpu"))
		require.Equal(t, got, s.fold(all("cpu")))
		require.Subset(t, sumsOf(0, 1, 2), got, at)
		if at >= ends[0] {
			require.Subset(t, got, sumsOf(0), at)
		}
		if len(got) < 3 {
			_, selected := s.query(all("cpu"))
			require.Equal(t, 1, selected.DamagedFiles, "the answer admits the loss at byte %d", at)
			require.Len(t, s.damage, 1, "one warning for byte %d", at)
			require.Contains(t, s.damage[0], name)
			keptTheLast = keptTheLast || got["api main;step2"] == 1
		}
		require.NoError(t, s.Close())
		require.Equal(t, damaged, readFile(t, filepath.Join(dir, name))[:len(damaged)], at)
	}
	assert.True(t, keptTheLast, "damaged samples cost only their own member")
}

func TestDamageFoundAtTheStartIsCountedWhereItMayMatter(t *testing.T) {
	name, content, ends := unsealed(t)
	for _, at := range []int{0, ends[0]} {
		damaged := slices.Clone(content)
		damaged[at]++
		s := openFile(t, t.TempDir(), name, damaged)
		count := func(sampleType string, from time.Time) int {
			sel := all(sampleType)
			sel.From = from
			_, selected := s.query(sel)
			return selected.DamagedFiles
		}
		assert.Equal(t, 1, count("cpu", numbered(2).Start), "the range is past the readable part")
		assert.Equal(t, 1, count("cpu/nanoseconds", epoch))
		assert.Zero(t, count("cpu", s.now.Add(time.Hour)), "the range is after the last write")
		assert.Zero(t, count("off_cpu", epoch))
		require.NoError(t, os.Remove(filepath.Join(s.dir, name)))
		assert.Zero(t, count("cpu", epoch))
	}
}

func TestADamagedFileCostsNoOther(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(numbered(0))
	s.now = s.now.Add(maxSegmentAge)
	s.add(numbered(1))
	open := segmentFiles(t, s.dir)[1]
	content := readFile(t, open)
	clear(content[len(content)/2:])
	require.NoError(t, os.WriteFile(open, content, 0o600))

	p, selected := s.query(all("cpu"))
	assert.Equal(t, sumsOf(0), storetest.Fold(p))
	assert.Equal(t, 1, selected.DamagedFiles)
	s.add(numbered(2))
	assert.Equal(t, sumsOf(0, 2), s.fold(all("cpu")), "appends do not go behind the damage")
}

func TestAnUnreadableFileCostsNoOther(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(numbered(0))
	s = s.reopen()
	file := segmentFiles(t, s.dir)[0]
	require.NoError(t, os.Remove(file))
	require.NoError(t, os.Mkdir(file, 0o700))
	s.add(numbered(1))
	p, selected := s.query(all("cpu"))
	assert.Equal(t, sumsOf(1), storetest.Fold(p))
	assert.Equal(t, 1, selected.DamagedFiles)
}

func FuzzOpen(f *testing.F) {
	for _, file := range segmentFiles(f, goldenDir) {
		f.Add(readFile(f, file))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		s := openFile(t, t.TempDir(), "cpu-20260101T000000Z-000001.pb.gz", content)
		s.fold(all("cpu"))
		p := numbered(0)
		p.Service = "after"
		s.add(p)
		require.Equal(t, sums{"after main;step0": 1}, s.fold(all("cpu", equals("service.name", "after"))))
	})
}

// twoTypes returns the i-th message of a stream that writes to two files at a time.
func twoTypes(i int) pprofile.Profiles {
	other := numbered(i)
	other.Type = "off_cpu"
	return storetest.Message(numbered(i), other)
}

func TestAFinishedFileThatLostItsEndIsDamage(t *testing.T) {
	for name, known := range map[string]bool{"it is listed as finished": true, "a later file follows it": false} {
		t.Run(name, func(t *testing.T) {
			s := openStore(t, t.TempDir(), Options{})
			for i := range 20 {
				s.add(numbered(i))
			}
			if !known {
				s = s.reopen()
				s.add(storetest.Profile{Start: epoch})
			}
			require.NoError(t, s.Close())
			if !known {
				require.NoError(t, os.Remove(filepath.Join(s.dir, finishedFile)))
			}
			file := segmentFiles(t, s.dir)[0]
			half := readFile(t, file)
			half = half[:bytes.LastIndex(half[:len(half)/2], []byte(memberMagic))+1]
			require.NoError(t, os.WriteFile(file, half, 0o600))
			for range 2 { // A restart does not forget it.
				s = s.reopen()
				p, selected := s.query(all("cpu"))
				assert.Subset(t, storetest.Fold(p), sumsOf(0, 1, 2))
				assert.Equal(t, 1, selected.DamagedFiles)
				require.Len(t, s.damage, 1)
				assert.Contains(t, s.damage[0], "its end is missing")
				assert.Equal(t, half, readFile(t, file))
			}
		})
	}
}
