package parca

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

func TestInstructionsAreReadAmongUnknownFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := instructions{rapid.String().Draw(t, "id"), rapid.String().Draw(t, "url"), rapid.Uint64Range(1, 2).Draw(t, "strategy")}
		inner := message{}.Text(4, want.signedURL).Text(9, rapid.String().Draw(t, "unknown")).Number(3, want.strategy).Text(2, want.uploadID)
		got, err := readInstructions(message{}.Number(7, 1).Bytes(1, inner))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}

func FuzzReadInstructions(f *testing.F) {
	f.Add([]byte(message{}.Bytes(1, message{}.Text(2, "id").Number(3, 1))))
	f.Add([]byte{0x0a, 0x05, 0x12})
	f.Fuzz(func(t *testing.T, answer []byte) {
		if how, err := readInstructions(answer); err != nil {
			require.ErrorContains(t, err, "InitiateUpload")
		} else {
			require.Contains(t, []uint64{strategyGRPC, strategySignedURL}, how.strategy)
		}
	})
}

func TestABuildIDIsAlwaysHexadecimal(t *testing.T) {
	assert.Equal(t, "00ff", BuildID("00ff"))
	assert.Equal(t, hex.EncodeToString([]byte("a/../b")), BuildID("a/../b"))
}

func TestAFileThatIsOverwrittenGivesNoMoreBytes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "program")
	header := append([]byte("\x7fELF\x02\x01"), make([]byte, 100)...)
	require.NoError(t, os.WriteFile(path, header, 0o600))
	file, err := objfile.Open(path)
	require.NoError(t, err)
	defer file.Close()
	content, into := guardedFile{file: file, guard: new(guard.Guard)}, make([]byte, 4)
	_, err = content.ReadAt(into, 0)
	require.NoError(t, err)

	require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte("a secret"), 100), 0o600))
	_, err = content.ReadAt(into, 0)
	assert.ErrorIs(t, err, objfile.ErrChanged)
	assert.Equal(t, header[:4], into)
}
