package store

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// smallDisk mounts a tmpfs of 256 KiB.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"); err != nil {
		testbed.NeedRoot(t)
		t.Fatalf("cannot mount a tmpfs: %v", err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, 0)) })
	return dir
}

// fill takes the rest of the disk, and returns a function that gives it back.
func fill(t *testing.T, disk string) func() {
	path := filepath.Join(disk, "ballast")
	require.ErrorIs(t, os.WriteFile(path, make([]byte, 1<<20), 0o600), syscall.ENOSPC)
	return func() { require.NoError(t, os.Remove(path)) }
}

func TestAFullDiskLosesNothingAndPasses(t *testing.T) {
	for name, whileFull := range map[string]func(*testStore) *testStore{
		"same file":   func(s *testStore) *testStore { return s },
		"new file":    func(s *testStore) *testStore { s.now = s.now.Add(maxSegmentAge); return s },
		"new process": (*testStore).reopen,
	} {
		t.Run(name, func(t *testing.T) {
			disk := smallDisk(t)
			s := openStore(t, filepath.Join(disk, "store"), Options{})
			s.addMessage(twoTypes(0))
			release := fill(t, disk)
			// The files' last pages still have room.
			next := 1
			for ; next < 1000; next++ {
				if _, err := s.Append(t.Context(), twoTypes(next)); err != nil {
					break
				}
			}
			check := func(n int) {
				t.Helper()
				for _, sampleType := range []string{"cpu", "off_cpu"} {
					require.Equal(t, sumsOf(upTo(n)...), s.fold(all(sampleType)))
					require.Equal(t, sumsOf(upTo(n)...), foldFiles(t, s.dir, sampleType))
				}
			}
			s = whileFull(s)
			for range 3 {
				_, err := s.Append(t.Context(), twoTypes(next))
				require.ErrorIs(t, err, syscall.ENOSPC)
				require.NotErrorIs(t, err, ErrRefused)
				require.ErrorContains(t, err, "cannot store profiles in "+s.dir)
				check(next)
			}

			release()
			assert.Equal(t, Appended{Stored: 2}, s.addMessage(twoTypes(next)))
			check(next + 1)
			s = s.reopen()
			check(next + 1)
			assert.Empty(t, s.damage)
		})
	}
}

func TestANewStoreOnAFullDiskSaysSo(t *testing.T) {
	disk := smallDisk(t)
	release := fill(t, disk)
	_, err := Open(disk, Options{})
	require.ErrorIs(t, err, syscall.ENOSPC)
	release()
	openStore(t, disk, Options{}).add(numbered(0))
}
