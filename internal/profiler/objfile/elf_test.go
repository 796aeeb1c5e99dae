package objfile

import (
	"bytes"
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func needLinux(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this system's compilers make no ELF files")
	}
}

func TestHeadersAgreeWithDebugELF(t *testing.T) {
	needLinux(t)
	dir := t.TempDir()
	source, small := filepath.Join(dir, "main.go"), filepath.Join(dir, "32-bit")
	require.NoError(t, os.WriteFile(source, []byte("package main\nfunc main() {}\n"), 0o600))
	testbed.Run(t, "env", "GOARCH=386", "go", "build", "-o", small, source)

	for _, path := range []string{testbed.CWorkload(t, "loop"), testbed.GoWorkload(t), small} {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		want, err := elf.NewFile(bytes.NewReader(data))
		require.NoError(t, err)
		got, err := NewFile(bytes.NewReader(data), int64(len(data)))
		require.NoError(t, err)

		assert.Equal(t, want.Machine, got.Machine)
		require.Len(t, got.Segments, len(want.Progs))
		for i, p := range want.Progs {
			assert.Equal(t, Segment{p.Type, p.Flags, p.Off, p.Vaddr, p.Filesz, p.Memsz, p.Align}, got.Segments[i])
		}
		require.Len(t, got.Sections, len(want.Sections))
		for i, s := range want.Sections {
			assert.Equal(t, Section{s.Name, s.Type, s.Flags, s.Offset, s.Addr, s.FileSize, s.Link}, got.Sections[i])
		}
		assert.Contains(t, testbed.Run(t, "readelf", "-n", path), "Build ID: "+got.BuildIDs.GNU+"\n")
		sum := sha256.Sum256(binary.BigEndian.AppendUint64(slices.Concat(data[:4096], data[len(data)-4096:]), uint64(len(data))))
		assert.Equal(t, hex.EncodeToString(sum[:16]), got.BuildIDs.HeadTailLength)
	}
}

func TestAFileWithoutItsSectionHeadersKeepsItsSegmentsAndBuildID(t *testing.T) {
	needLinux(t)
	data, err := os.ReadFile(testbed.CWorkload(t, "loop", "-Wl,--build-id=0xabcd"))
	require.NoError(t, err)
	file, err := NewFile(bytes.NewReader(data), int64(len(data)-1))
	require.NoError(t, err)
	assert.Empty(t, file.Sections)
	assert.NotEmpty(t, file.Segments)
	assert.Equal(t, "abcd", file.BuildIDs.GNU)
}

func TestWhatIsNotELFIsMalformed(t *testing.T) {
	for _, data := range []string{"", "\x7fELF", string(make([]byte, 100))} {
		_, err := NewFile(bytes.NewReader([]byte(data)), int64(len(data)))
		assert.ErrorIs(t, err, ErrMalformed)
	}
}
