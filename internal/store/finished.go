package store

import (
	"bufio"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

// finishedFile lists the files that take no more appends. Without it, one that
// has lost its end looks like one whose last write a crash interrupted.
const finishedFile = "pprof-store.finished"

// finishedLine has a file's id, its number of profiles, their latest end, and the time of its last write.
const finishedLine = "%x %d %d %d\n"

// readFinished passes over what it cannot read: the list only ever adds to what is known.
func (s *Store) readFinished() map[fileID]extent {
	extents := map[fileID]extent{}
	f, err := s.openInside(finishedFile)
	if err != nil {
		return extents
	}
	defer f.Close()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		var id []byte
		var e extent
		var written int64
		if _, err := fmt.Sscanf(lines.Text()+"\n", finishedLine, &id, &e.profiles, &e.end, &written); err == nil && len(id) == len(fileID{}) {
			e.written = time.Unix(0, written)
			extents[fileID(id)] = e
		}
	}
	return extents
}

// recordFinished writes the list if it has changed. Like a seal it is optional, so a failure waits for the next call.
func (s *Store) recordFinished() {
	var text []byte
	for _, seg := range s.segments {
		// Of a damaged file, only what was known before is worth keeping.
		if s.streamWriting(seg) == nil && (!seg.damaged || seg.lost > 0) {
			text = fmt.Appendf(text, finishedLine, seg.id[:], seg.profiles+seg.lost, seg.end, unixNanos(seg.written))
		}
	}
	sum := xxh3.Hash(text)
	if sum != s.finishedSum && s.replaceFile(finishedFile, text) == nil {
		s.finishedSum = sum
	}
}

// checkWhole returns an error if a file without a seal is known to have held more than its whole appends.
func (s *Store) checkWhole(seg *segment, l listing, torn bool) error {
	if was, ok := l.finished[seg.id]; ok {
		if was.profiles <= seg.profiles {
			return nil
		}
		seg.lost, seg.end, seg.written = was.profiles-seg.profiles, max(seg.end, was.end), was.written
		return fmt.Errorf("its end is missing: it was finished with %d profiles, and %d are left", was.profiles, seg.profiles)
	}
	// A crash can tear only the file that was being written, which is the last of its stream and has no roll-up.
	followed := slices.ContainsFunc(l.segments, func(o *segment) bool {
		return o.streamKey == seg.streamKey && o.sequence > seg.sequence && len(o.replaces) == 0
	})
	if torn && (followed || seg.hasRollup) {
		return errors.New("its end is missing: it was finished, and stops within a write")
	}
	return nil
}
