package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"
)

// claim makes and locks the directory, and takes stock of it.
func (s *Store) claim() error {
	// Taking the lock can make a file, so the version is checked before as well as after.
	if _, err := checkVersion(s.dir); err != nil {
		return err
	}
	if err := makeDirectory(s.dir); err != nil {
		return err
	}
	lock, err := lockDirectory(s.dir)
	if err != nil {
		return err
	}
	if err := s.load(); err != nil {
		return errors.Join(err, lock.Close())
	}
	s.lock = lock
	return nil
}

func (s *Store) load() error {
	hasVersion, err := checkVersion(s.dir)
	if err != nil {
		return err
	}
	l, err := s.list()
	if err != nil {
		return err
	}
	if !hasVersion {
		if err := s.createFile(versionFile, fmt.Appendf(nil, versionText, formatVersion)); err != nil {
			return err
		}
		// The directory may be new too. Its parent need not be readable.
		_ = syncDirectory(filepath.Join(s.dir, ".."))
	}
	_ = os.Remove(filepath.Join(s.dir, workFile)) // Left by a crash.
	l.superseded = slices.DeleteFunc(l.superseded, func(seg *segment) bool {
		// The name of the replacement must be on disk first.
		err := syncDirectory(s.dir)
		if err == nil {
			err = os.Remove(s.path(seg))
		}
		if err != nil {
			s.warn(seg, fmt.Errorf("another file replaces it, but it cannot be deleted: %w", err))
		}
		return err == nil
	})
	s.findRollups(l.segments)
	l.finished = s.readFinished()
	for _, seg := range l.unsealed {
		modified := seg.written
		if err := s.repair(seg, l); err != nil {
			s.warn(seg, err)
			// The time of its last write is behind the damage.
			seg.damaged = true
			if seg.lost == 0 && modified.After(seg.written) {
				seg.written = modified
			}
		}
	}
	s.publish(l)
	s.finishedSum = xxh3.Hash(nil)
	s.recordFinished()
	return nil
}

func (s *Store) publish(l listing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments, s.unreadable, s.superseded = l.segments, l.unreadable, l.superseded
}

// keepClaim starts afresh if the lock file is not the one that was locked, as
// after rm -rf. Whatever is there now may have been written by another process.
func (s *Store) keepClaim() error {
	if s.lock != nil {
		held, err := s.lock.Stat()
		if err != nil {
			return err
		}
		found, err := os.Stat(s.lock.Path())
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if err == nil && os.SameFile(held, found) {
			return nil
		}
		s.abandon()
	}
	return s.claim()
}

func (s *Store) abandon() {
	if s.options.OnDamage != nil {
		s.options.OnDamage(s.dir, errors.New("the directory or its lock file was removed while in use; opening it anew"))
	}
	for _, st := range s.streams {
		if st.writer != nil {
			st.closeWriter() // If its file is still there, claim repairs and seals it.
		}
	}
	// With the streams go their fingerprints, so a lost profile can be sent again.
	clear(s.streams)
	s.publish(listing{})
	_ = s.lock.Close()
	s.lock, s.lastAppend = nil, nil
}
