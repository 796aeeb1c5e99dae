package objfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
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
	// Debug is the separate file with this one's symbols and DWARF, if one was found.
	// Unless it has this file's build id, it is not to be trusted before CheckDebug.
	Debug *File
	// Supplement holds the DWARF that dwz moved out of this file, if it was found.
	Supplement *File

	// disk is nil for a file in memory.
	disk   *os.File
	opened os.FileInfo
}

var (
	// ErrChanged means that a file was written to after it was opened.
	ErrChanged = errors.New("the file has been overwritten")
	// ErrMalformed means that a file's content makes no sense, or is over a limit.
	ErrMalformed = errors.New("malformed file")
	// ErrTooLarge means that part of a file was left out, to stay within a limit of memory, time or size.
	ErrTooLarge = errors.New("too large")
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

// bytes is the memory that a file takes, with those that belong to it.
func (f *File) bytes() int {
	if f == nil {
		return 0
	}
	return f.HeaderBytes() + f.Debug.bytes() + f.Supplement.bytes()
}

// Close closes a file with those that belong to it. It is not for one that Files holds.
func (f *File) Close() error {
	if f == nil || f.disk == nil {
		return nil
	}
	return errors.Join(f.Debug.Close(), f.Supplement.Close(), f.disk.Close())
}

// Open opens a file of the agent's own, which no tenant can write.
func Open(path string) (*File, error) {
	disk, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	file, err := readDiskFile(disk)
	if err != nil {
		_ = disk.Close()
	}
	return file, err
}

func readDiskFile(disk *os.File) (*File, error) {
	info, err := disk.Stat()
	if err != nil {
		return nil, err
	}
	file, err := NewFile(disk, info.Size())
	if err != nil {
		return nil, err
	}
	file.disk, file.opened = disk, info
	return file, nil
}
