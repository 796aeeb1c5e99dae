package store

import (
	"maps"
	"slices"
)

const (
	// retryWindow is how many of a sample type's latest profiles are recognised when sent again.
	retryWindow = 16 * runLength
	runLength   = 4096
	// retryFiles is how many of its files are read to learn them after a restart.
	retryFiles = 64
)

// recent is a set of the latest fingerprints. Most are kept in sorted runs, at
// eight bytes each, and the oldest run is dropped whole.
type recent struct {
	newest map[uint64]struct{}
	runs   [][]uint64
}

func (r *recent) has(fingerprint uint64) bool {
	if _, ok := r.newest[fingerprint]; ok {
		return true
	}
	for _, run := range r.runs {
		if _, ok := slices.BinarySearch(run, fingerprint); ok {
			return true
		}
	}
	return false
}

func (r *recent) add(fingerprint uint64) {
	if fingerprint == 0 {
		return
	}
	if r.newest == nil {
		r.newest = map[uint64]struct{}{}
	}
	if r.newest[fingerprint] = struct{}{}; len(r.newest) < runLength {
		return
	}
	run := slices.AppendSeq(make([]uint64, 0, runLength), maps.Keys(r.newest))
	slices.Sort(run)
	clear(r.newest)
	if r.runs = append(r.runs, run); len(r.runs) > retryWindow/runLength {
		r.runs = slices.Delete(r.runs, 0, 1)
	}
}

// loadRecent learns the latest fingerprints of a sample type from its files.
func (s *Store) loadRecent(t SampleType) recent {
	var newestFirst []*segment
	var profiles int64
	// A merged file is newer than its profiles.
	byWrite := slices.SortedStableFunc(slices.Values(s.segments), func(a, b *segment) int { return a.written.Compare(b.written) })
	for _, seg := range slices.Backward(byWrite) {
		if seg.sampleType == t && profiles < retryWindow && len(newestFirst) < retryFiles {
			newestFirst = append(newestFirst, seg)
			profiles += seg.profiles
		}
	}
	var r recent
	for _, seg := range slices.Backward(newestFirst) {
		if err := s.addFingerprints(&r, seg); err != nil {
			s.warn(seg, err)
		}
	}
	return r
}

func (s *Store) addFingerprints(r *recent, seg *segment) error {
	f, err := s.openInside(seg.name)
	if err != nil {
		return err
	}
	defer f.Close()
	reader := &memberReader{file: f, size: seg.committed, readAhead: scanReadAhead}
	var records []record
	for at := int64(0); at < reader.size; {
		m, err := reader.member(at)
		if err != nil {
			return err
		}
		if records, err = appendRecords(records[:0], m); err != nil {
			return err
		}
		for _, rec := range records {
			r.add(rec.fingerprint)
		}
		at = m.end
	}
	return nil
}
