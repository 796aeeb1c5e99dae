package objfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/guard"
)

// Source is what the kernel says that a mapping was made from. Neither its
// path nor its inode identifies content for long: both are used again.
type Source struct {
	Device, Inode uint64
	// Generation is zero where it is not known.
	Generation uint64
	Path       string
}

// TrimDeleted removes the mark that the kernel adds to the path of a deleted file.
func TrimDeleted(path string) string { return strings.TrimSuffix(path, " (deleted)") }

// ContentID is equal for two files only if their content is. A tenant can copy
// any build id or hash, but not the inode and change time of another's file,
// while containers that share an image layer do have those in common.
type ContentID struct {
	Hash       string
	Inode      uint64
	ChangeTime int64
}

// File is an open ELF file.
type File struct {
	*ELF
	ID       ContentID
	BuildIDs BuildIDs
	// Resource is what to name when guarding a read.
	Resource guard.Resource

	// disk is nil for a file in memory.
	disk   *os.File
	opened os.FileInfo
}

var (
	// ErrChanged means that a file was written to after it was opened.
	ErrChanged = errors.New("the file has been overwritten")
	// ErrMalformed means that a file's content makes no sense, or is over a limit.
	ErrMalformed = errors.New("malformed file")
)

// Malformed returns an ErrMalformed with its cause.
func Malformed(format string, arguments ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, arguments...))
}

// NewFile reads the headers and ids of an ELF file.
func NewFile(r io.ReaderAt, size int64) (*File, error) {
	headers, err := ReadELF(r, uint64(size))
	if err != nil {
		return nil, err
	}
	f := &File{ELF: headers, BuildIDs: headers.buildIDs()}
	if f.ID.Hash, err = headTailLength(r, size); err != nil {
		return nil, err
	}
	f.BuildIDs.HeadTailLength = f.ID.Hash
	return f, nil
}

// Verify checks that the file still has the content that it was opened with. It may block.
func (f *File) Verify() error {
	if f.disk == nil {
		return nil
	}
	now, err := f.disk.Stat()
	if err != nil {
		return err
	}
	if now.Size() != f.opened.Size() || !now.ModTime().Equal(f.opened.ModTime()) {
		return ErrChanged
	}
	return nil
}
