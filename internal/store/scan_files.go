package store

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
)

// runScan runs a scan from start. It runs another if a roll-up fails when some
// of it has been counted, or if a mean turns out to need profiles that were passed over.
func (s *Store) runScan(ctx context.Context, start func() *scan) (*scan, error) {
	views, first := s.pin(), start()
	defer s.unpin(views)
	// If not everything fits, the latest keeps its stacks. A roll-up goes first,
	// since it has names in an order that is kind to the CPU's caches.
	slices.Reverse(views)
	if i := slices.IndexFunc(views, func(v view) bool { return v.hasRollup && first.wantsType(v.segment.sampleType) }); i > 0 {
		views[0], views[i] = views[i], views[0]
	}
	for sc := first; ; {
		err := s.scanFiles(ctx, sc, views)
		if errors.Is(err, errRollupFailed) {
			sc = start()
		} else if gauges, needed := sc.gauges.forSecondScan(); needed && err == nil {
			sc = start()
			sc.gauges = gauges
		} else {
			// The buffers are of no more use, and the result needs the room.
			sc.dictionary, sc.segment, sc.rollup, sc.classes = entries{}, segmentReader{}, rollupReader{}, digestTable{}
			return sc, err
		}
	}
}

func (s *Store) scanFiles(ctx context.Context, sc *scan, views []view) error {
	sc.damagedFiles = s.countUnreadable(sc)
	for i, v := range views {
		if !sc.wantsType(v.segment.sampleType) {
			continue
		}
		var err error
		if v.profiles > 0 && v.end >= sc.from && v.start <= sc.to {
			err = s.scanFile(ctx, sc, &views[i])
		}
		switch {
		case errors.Is(err, fs.ErrNotExist): // Retention got there first.
		case isUnreadable(err):
			s.warn(v.segment, err)
			sc.damagedFiles++
		case err != nil:
			return err
		case v.segment.damaged && sc.mayLack(v.extent) && !s.isMissing(v.segment):
			sc.damagedFiles++
		}
	}
	return nil
}

// isUnreadable reports whether err is the fault of one file. One bad sector must not fail every query.
func isUnreadable(err error) bool {
	_, ok := errors.AsType[*fs.PathError](err)
	return ok || isDamage(err)
}

// mayLack reports whether the part of a file that Open could not read may
// belong in the result. All that is known is that it came by the last write.
func (sc *scan) mayLack(e extent) bool { return sc.from <= max(e.end, unixNanos(e.written)) }

// countUnreadable counts the files with no header that, by their names, the result may lack.
func (s *Store) countUnreadable(sc *scan) (n int) {
	s.mu.Lock()
	unreadable := s.unreadable
	s.mu.Unlock()
	name, _, _ := strings.Cut(sc.Type, "/")
	for _, seg := range unreadable {
		named := strings.HasPrefix(seg.name, namePrefix(name)) || strings.HasPrefix(seg.name, namePrefix(sc.Type))
		if named && sc.mayLack(seg.extent) && !s.isMissing(seg) {
			n++
		}
	}
	return n
}

func (s *Store) scanFile(ctx context.Context, sc *scan, v *view) error {
	f, err := s.openSegment(&sc.segment, *v)
	if err != nil {
		return err
	}
	defer f.Close()
	var only map[uint64]bool
	if v.hasRollup {
		if only, err = s.scanRollup(ctx, sc, v); err != nil || only != nil && len(only) == 0 {
			return err
		}
	}
	return sc.readSegment(ctx, v.segment.sampleType, only)
}
