package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

// writeReplacement puts the profiles of source in a new file in dir, as compaction would.
func writeReplacement(t *testing.T, dir, source string, sequence uint64, replaces ...fileID) string {
	content := readFile(t, source)
	r := &memberReader{file: bytes.NewReader(content), size: int64(len(content))}
	h, err := readHeader(r)
	require.NoError(t, err)
	m, err := r.member(0)
	require.NoError(t, err)
	payload, err := r.payload(m, nil)
	require.NoError(t, err)
	h.sequence, h.id, h.replaces = sequence, fileID{byte(sequence)}, replaces
	path := filepath.Join(dir, nameSegment(h.sampleType, epoch, sequence))
	head := new(framer).appendMember(nil, kindHeader, flagCommit, h.marshal(), payload)
	require.NoError(t, os.WriteFile(path, append(head, content[m.end:]...), 0o600))
	return path
}

// sealedFiles returns a closed store with a file for each list of numbered profiles.
func sealedFiles(t *testing.T, files ...[]int) *testStore {
	s := openStore(t, t.TempDir(), Options{})
	for _, numbers := range files {
		s.now = s.now.Add(maxSegmentAge)
		for _, i := range numbers {
			s.add(numbered(i))
		}
	}
	require.NoError(t, s.Close())
	return s
}

func TestAReplacementCountsOnceWhereverACrashLeftIt(t *testing.T) {
	merged := segmentFiles(t, sealedFiles(t, []int{0, 1}).dir)[0]
	for deleted := range 3 {
		s := sealedFiles(t, []int{0}, []int{1}, []int{2})
		files := segmentFiles(t, s.dir)
		replacement := writeReplacement(t, s.dir, merged, 4, s.segments[0].id, s.segments[1].id)
		for _, file := range files[:deleted] {
			require.NoError(t, os.Remove(file))
		}
		s = s.reopen()
		assert.Equal(t, sumsOf(0, 1, 2), s.fold(all("cpu")))
		assert.ElementsMatch(t, []string{files[2], replacement}, segmentFiles(t, s.dir))
		assert.Equal(t, Appended{Duplicates: 1}, s.add(numbered(1)))
		assert.Empty(t, s.damage)
	}
}

func TestADamagedReplacementDeletesNothing(t *testing.T) {
	s := sealedFiles(t, []int{0, 1})
	original := segmentFiles(t, s.dir)[0]
	replacement := writeReplacement(t, s.dir, original, 2, s.segments[0].id)
	require.NoError(t, os.Truncate(replacement, int64(len(readFile(t, replacement))-1)))
	s = s.reopen().reopen()
	p, selected := s.query(all("cpu"))
	assert.Equal(t, sumsOf(0, 1), storetest.Fold(p))
	assert.Equal(t, 1, selected.DamagedFiles)
	require.NoError(t, os.Remove(replacement))
	assert.Equal(t, sumsOf(0, 1), s.reopen().fold(all("cpu")))
}

func TestAReusedSequenceNumberIsNotReplaced(t *testing.T) {
	earlier, s := sealedFiles(t, []int{0}), sealedFiles(t, []int{1})
	require.Equal(t, earlier.segments[0].sequence, s.segments[0].sequence)
	writeReplacement(t, s.dir, segmentFiles(t, earlier.dir)[0], 2, earlier.segments[0].id)
	assert.Equal(t, sumsOf(0, 1), s.reopen().fold(all("cpu")))
}

func TestAFileRenamedOverAnotherIsNotReadInItsPlace(t *testing.T) {
	s := sealedFiles(t, []int{0}).reopen()
	require.NoError(t, os.Rename(segmentFiles(t, sealedFiles(t, []int{1, 2}).dir)[0], segmentFiles(t, s.dir)[0]))
	p, selected := s.query(all("cpu"))
	assert.Empty(t, p.Sample)
	assert.Equal(t, 1, selected.DamagedFiles)
	assert.Contains(t, s.damage[0], "another file has taken its name")
}

func TestDeletedFilesAreNotListed(t *testing.T) {
	s := sealedFiles(t, []int{0}, []int{1, 2}).reopen()
	require.NoError(t, os.Remove(segmentFiles(t, s.dir)[0]))
	assert.EqualValues(t, 2, s.Holdings()[0].Profiles)
	require.NoError(t, s.Maintain())
	assert.EqualValues(t, 4096, s.Size())
}
