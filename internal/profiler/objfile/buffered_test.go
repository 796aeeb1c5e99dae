package objfile

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// flakyReader counts its reads, and spoils the buffer when it fails.
type flakyReader struct {
	io.ReaderAt
	reads int
	err   error
}

func (r *flakyReader) ReadAt(to []byte, offset int64) (int, error) {
	if r.reads++; r.err != nil {
		clear(to)
		return 0, r.err
	}
	return r.ReaderAt.ReadAt(to, offset)
}

func TestBufferedReadsAreTheFilesOwnEvenAfterFailures(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, bufferPageBytes, 3*bufferPages*bufferPageBytes + 17} {
		content := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(content)
		file := &flakyReader{ReaderAt: bytes.NewReader(content)}
		buffered := (&ELF{ReaderAt: file}).Buffered()
		for range 5000 {
			offset, length := random.Int64N(int64(size)+100), 1+random.IntN(1<<random.IntN(14))
			if file.err = nil; random.IntN(10) == 0 {
				file.err = errors.New("the disk failed")
			}
			got, want := make([]byte, length), make([]byte, length)
			n, err := buffered.ReadAt(got, offset)
			if file.err != nil && errors.Is(err, file.err) {
				continue
			}
			wantN, wantErr := file.ReaderAt.ReadAt(want, offset)
			require.Equal(t, wantErr, err)
			require.Equal(t, want[:wantN], got[:n])
		}
	}
}

func TestBufferedReadsEachPageOfSeveralTablesOnce(t *testing.T) {
	const tables, pages = 8, 10
	file := &flakyReader{ReaderAt: bytes.NewReader(make([]byte, tables*pages*bufferPageBytes))}
	buffered := (&ELF{ReaderAt: file, Size: tables * pages * bufferPageBytes}).Buffered()
	for at := uint64(0); at < pages*bufferPageBytes; at += 64 {
		for table := range uint64(tables) {
			_, err := buffered.Bytes(table*pages*bufferPageBytes+at, 64, 64)
			require.NoError(t, err)
		}
	}
	assert.Equal(t, tables*pages, file.reads)
}
