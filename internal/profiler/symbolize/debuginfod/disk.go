package debuginfod

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	maxFiles      = 8192
	fileSuffix    = ".debug"
	partialPrefix = "partial-download-"
)

// disk is the directory. It drops the file that was asked for longest ago, and
// touches none that it did not name. Its lock is never held across a system call.
type disk struct {
	directory string
	limit     int64
	evicted   func(id string)

	mu    sync.Mutex
	sizes *simplelru.LRU[string, int64]
	bytes int64
}

func openDisk(directory string, limit int64, evicted func(id string)) (*disk, error) {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(directory)
	if err != nil {
		return nil, err
	}
	var kept []fs.FileInfo
	for _, entry := range entries {
		id, ours := strings.CutSuffix(entry.Name(), fileSuffix)
		if info, err := entry.Info(); err == nil && ours && validID.MatchString(id) && info.Mode().IsRegular() {
			kept = append(kept, info)
		} else if strings.HasPrefix(entry.Name(), partialPrefix) {
			_ = os.Remove(filepath.Join(directory, entry.Name())) // if it cannot be, neither can a download be written
		}
	}
	slices.SortFunc(kept, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })

	d := &disk{directory: directory, limit: limit, evicted: evicted}
	// reserve keeps to maxFiles, since it must remove the files too.
	d.sizes, _ = simplelru.NewLRU(math.MaxInt, func(_ string, size int64) { d.bytes -= size })
	for _, info := range kept {
		d.sizes.Add(strings.TrimSuffix(info.Name(), fileSuffix), info.Size())
		d.bytes += info.Size()
	}
	d.reserve(0)
	return d, nil
}

func (d *disk) path(id string) string { return filepath.Join(d.directory, id+fileSuffix) }

func (d *disk) has(id string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, ok := d.sizes.Get(id)
	return ok
}

// open forgets a file that has been removed or damaged, so that it is fetched again.
func (d *disk) open(id string) (*objfile.File, error) {
	file, err := objfile.Open(d.path(id))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, objfile.ErrMalformed) {
		_ = os.Remove(d.path(id))
		d.mu.Lock()
		defer d.mu.Unlock()
		d.sizes.Remove(id)
		return nil, fmt.Errorf("the download of %s has been lost", id)
	} else if err != nil {
		return nil, err
	}
	file.ID.Hash += id // it has no inode, so it is equal to no file of a tenant's
	return file, nil
}

// reserve makes room for more bytes, or gives room back.
func (d *disk) reserve(bytes int64) {
	var dropped []string
	d.mu.Lock()
	for d.bytes += bytes; d.sizes.Len() > 0 && (d.bytes > d.limit || d.sizes.Len() >= maxFiles); {
		id, _, _ := d.sizes.RemoveOldest()
		dropped = append(dropped, id)
	}
	d.mu.Unlock()
	for _, id := range dropped {
		d.evicted(id)
		_ = os.Remove(d.path(id)) // it may be gone already
	}
}

// download is a file that is being written.
type download struct {
	disk *disk
	file *os.File
	size int64
}

func (d *disk) admit(size int64) error {
	if limit := d.limit / workers; size > limit {
		return fmt.Errorf("%w: over %d bytes, half of the directory's limit", objfile.ErrTooLarge, limit)
	}
	return nil
}

// create starts a download, whose size is negative if it is not known.
func (d *disk) create(size int64) (*download, error) {
	if err := d.admit(size); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(d.directory, partialPrefix)
	return &download{disk: d, file: file}, err
}

func (w *download) Write(p []byte) (int, error) {
	if err := w.disk.admit(w.size + int64(len(p))); err != nil {
		return 0, err
	}
	w.disk.reserve(int64(len(p)))
	w.size += int64(len(p))
	return w.file.Write(p)
}

func (w *download) commit(id string) error {
	if err := w.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(w.file.Name(), w.disk.path(id)); err != nil {
		return err
	}
	w.disk.mu.Lock()
	defer w.disk.mu.Unlock()
	w.disk.sizes.Remove(id) // two workers may have wanted one supplement
	w.disk.sizes.Add(id, w.size)
	w.size = 0
	return nil
}

// discard removes what was not committed.
func (w *download) discard() {
	_ = w.file.Close()
	_ = os.Remove(w.file.Name())
	w.disk.reserve(-w.size)
}
