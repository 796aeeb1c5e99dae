package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// Options configure a Store.
type Options struct {
	// MaxAge is how long a file is kept after its last write. Zero is for ever.
	MaxAge time.Duration
	// MaxSize is the most bytes that the files may take. Zero is no limit.
	MaxSize int64
	// Now is the clock. The default is time.Now.
	Now func() time.Time

	// OnDamage is called once per file of which a part, or all, is skipped.
	OnDamage func(file string, cause error)
	// OnDelete is called when retention deletes a file.
	OnDelete func(file string, reason DeleteReason, profiles int64)
}

// Store is a directory of profiles. It is safe for concurrent use, starts no
// goroutine, and never makes an append wait for a query.
type Store struct {
	dir     string
	options Options
	lock    *flock.Flock

	// writeMu is held for every change to the directory.
	writeMu      sync.Mutex
	closed       bool
	streams      map[SampleType]*stream
	lastSequence uint64
	lastAppend   []*segment
	encoder      encoder
	ids          idCache

	// mu guards the list and the extents in it. They change only with writeMu
	// held too, so either lock is enough to read them.
	mu       sync.Mutex
	segments []*segment // oldest first
}

// segment is one file of the store.
type segment struct {
	name       string
	sequence   uint64
	sampleType SampleType
	warned     atomic.Bool
	extent
}

// extent is the part of a segment that appends change.
type extent struct {
	summary
	committed int64 // how many bytes readers may look at
	size      int64 // of the file, which is more if it is damaged or sealed
	written   time.Time
}

var errClosed = errors.New("the store is closed")

// Open opens the store in dir, making it if need be, and cuts off whatever a
// crash left half written. It refuses a directory that another Store has open,
// and refuses one in a newer format without changing it.
func Open(dir string, options Options) (*Store, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	s := &Store{dir: dir, options: options, streams: map[SampleType]*stream{}}
	if err := s.open(); err != nil {
		if s.lock != nil {
			_ = s.lock.Close()
		}
		return nil, fmt.Errorf("cannot open the profile store in %s: %w", dir, err)
	}
	return s, nil
}

func (s *Store) open() error {
	// Taking the lock can make a file, so the version is checked before as well as after.
	if _, err := checkVersion(s.dir); err != nil {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return err
	}
	var err error
	if s.lock, err = lockDirectory(s.dir); err != nil {
		return err
	}
	hasVersion, err := checkVersion(s.dir)
	if err != nil {
		return err
	}
	unsealed, err := s.list()
	if err != nil {
		return err
	}
	if !hasVersion {
		if err := createFile(s.dir, versionFile, fmt.Appendf(nil, versionText, formatVersion)); err != nil {
			return err
		}
		// The directory may be new too. Its parent need not be readable.
		_ = syncDirectory(filepath.Join(s.dir, ".."))
	}
	for _, seg := range unsealed {
		if err := s.repair(seg); err != nil {
			s.warn(seg, err)
		}
	}
	return nil
}

// Close finishes the open files and releases the directory.
func (s *Store) Close() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	var errs []error
	for _, st := range s.streams {
		if err := s.finish(st); err != nil {
			errs = append(errs, err, st.writer.file.Close())
		}
	}
	return errors.Join(append(errs, s.lock.Close())...)
}

func (s *Store) path(seg *segment) string { return filepath.Join(s.dir, seg.name) }

func (s *Store) warn(seg *segment, cause error) {
	if !seg.warned.Swap(true) && s.options.OnDamage != nil {
		s.options.OnDamage(s.path(seg), cause)
	}
}

// Holding is what the store has of one sample type.
type Holding struct {
	Type       SampleType
	Profiles   int64
	Start, End time.Time
}

// Holdings returns what the store has, ordered by sample type.
func (s *Store) Holdings() []Holding {
	byType := map[SampleType]summary{}
	s.mu.Lock()
	for _, seg := range s.segments {
		if seg.profiles > 0 {
			sum := byType[seg.sampleType]
			sum.add(seg.summary)
			byType[seg.sampleType] = sum
		}
	}
	s.mu.Unlock()
	var out []Holding
	for _, t := range slices.SortedFunc(maps.Keys(byType), compareTypes) {
		sum := byType[t]
		out = append(out, Holding{t, sum.profiles, time.Unix(0, sum.start), time.Unix(0, sum.end)})
	}
	return out
}

func compareTypes(a, b SampleType) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Unit, b.Unit))
}

// Size returns the bytes that count toward MaxSize.
func (s *Store) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	var size int64
	for _, seg := range s.segments {
		size += seg.diskSize()
	}
	return size
}
