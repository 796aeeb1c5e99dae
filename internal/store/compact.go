package store

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Job is a step of background work.
type Job string

// The jobs of Compact.
const (
	// JobNone means that there was nothing to do.
	JobNone Job = ""
	// JobMerge replaces small files with one.
	JobMerge Job = "merge"
	// JobRollup sums a finished file ahead of queries.
	JobRollup Job = "rollup"
	// JobPartialRollup is a roll-up without stacks, since those needed too much memory.
	JobPartialRollup Job = "partial_rollup"
)

// errInputGone means that retention, or someone else, deleted a file that a job was reading.
var errInputGone = errors.New("the file is gone")

// Compact does one job that makes queries quicker, and changes no result. Call
// it until it returns JobNone, and again now and then. Appends and queries go
// on meanwhile, and it returns promptly once ctx ends.
func (s *Store) Compact(ctx context.Context) (Job, error) {
	s.compactMu.Lock()
	defer s.compactMu.Unlock()
	finished, err := s.finishedFiles()
	if err != nil {
		return JobNone, err
	}
	job := JobNone
	if inputs := s.chooseMerge(finished); inputs != nil {
		job, err = JobMerge, s.merge(ctx, inputs)
	} else if v, ok := s.chooseRollup(finished); ok {
		job, err = s.rollUp(ctx, v)
	}
	if errors.Is(err, errInputGone) {
		err = nil
	}
	err = errors.Join(err, s.sweep())
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	return job, errors.Join(err, s.keepSize())
}

// finishedFiles returns the sound files that take no more appends, the one written longest ago first.
func (s *Store) finishedFiles() ([]view, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	views := slices.DeleteFunc(s.views(), func(v view) bool {
		return v.segment.damaged || v.segment.warned.Load() || s.streamWriting(v.segment) != nil
	})
	slices.SortStableFunc(views, func(a, b view) int { return a.written.Compare(b.written) })
	return views, nil
}

// readInput calls read with an input of a job open in r. A file that fails is no input of a later job.
func (s *Store) readInput(r *segmentReader, v view, read func() error) error {
	f, err := s.openSegment(r, v)
	if errors.Is(err, fs.ErrNotExist) {
		s.writeMu.Lock()
		defer s.writeMu.Unlock()
		s.unlistMissing()
		return errInputGone
	} else if err != nil {
		s.warn(v.segment, err)
		return err
	}
	defer f.Close()
	err = read()
	if pathErr, ok := errors.AsType[*fs.PathError](err); isDamage(err) || ok && pathErr.Path == f.Name() {
		s.warn(v.segment, err)
	}
	return err
}

// produce has write fill the work file, flushes it, and gives it a name if the
// inputs are all still there. Then it calls publish, with both locks held.
func (s *Store) produce(name string, inputs []view, write func(*os.File) error, publish func(size int64)) error {
	work := filepath.Join(s.dir, workFile)
	_ = os.Remove(work) // If it stays, the next line says so.
	f, err := os.OpenFile(work, os.O_WRONLY|os.O_CREATE|os.O_EXCL, s.fileMode())
	if err != nil {
		return err
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	made, statErr := f.Stat()
	err = errors.Join(err, statErr, f.Close())

	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	// If the directory was removed meanwhile, the name may be another process's.
	if found, statErr := os.Lstat(work); statErr != nil || !os.SameFile(made, found) {
		return errors.Join(err, statErr)
	}
	if err == nil {
		err = s.install(name, inputs)
	}
	if err != nil {
		_ = os.Remove(work)
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	publish(made.Size())
	return nil
}

func (s *Store) install(name string, inputs []view) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	if slices.ContainsFunc(inputs, func(v view) bool { return !slices.Contains(s.segments, v.segment) }) {
		return errInputGone
	}
	return s.inside(func(root *os.Root) error {
		if filepath.Dir(name) == rollupDirectory {
			if err := root.MkdirAll(rollupDirectory, s.directoryMode()); err != nil {
				return err
			}
		} else if _, err := root.Lstat(name); err == nil {
			return &fs.PathError{Op: "create", Path: name, Err: fs.ErrExist}
		}
		return root.Rename(workFile, name)
	})
}

// sweep deletes the files that have been replaced, and that no query is still to read.
func (s *Store) sweep() error {
	s.mu.Lock()
	due := slices.DeleteFunc(slices.Clone(s.superseded), func(seg *segment) bool { return seg.readers > 0 })
	s.mu.Unlock()
	if len(due) == 0 {
		return nil
	}
	// The name of the replacement must be on disk first.
	if err := syncDirectory(s.dir); err != nil {
		return err
	}
	var errs []error
	for _, seg := range due {
		s.writeMu.Lock()
		errs = append(errs, s.removeSuperseded(seg))
		s.writeMu.Unlock()
	}
	return errors.Join(errs...)
}

func (s *Store) removeSuperseded(seg *segment) error {
	i := slices.Index(s.superseded, seg)
	if i < 0 {
		return nil
	}
	if err := os.Remove(s.path(seg)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.removeRollup(seg)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.superseded = slices.Delete(s.superseded, i, i+1)
	return nil
}

// leftovers returns the files that seg replaces, and that are still on disk.
// Without seg they would count again at the next start.
func (s *Store) leftovers(seg *segment) (left []*segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, old := range s.superseded {
		if slices.Contains(seg.replaces, old.id) {
			left = append(left, old)
		}
	}
	return left
}
