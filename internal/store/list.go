package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// listing is what a directory holds.
type listing struct {
	segments []*segment // oldest first
	unsealed []*segment // among segments
	// superseded are left over from a replacement that is known to be whole.
	superseded []*segment
	// unreadable have the name of a segment and no header. They may not be the store's.
	unreadable []*segment
	// finished has what files were known to hold.
	finished map[fileID]extent
}

// list finds the store's files without changing any. A file is the store's if
// its name is that of a segment and its header has the same sequence number; no
// other is ever read, cut or deleted.
func (s *Store) list() (l listing, err error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return l, err
	}
	var found []*segment
	sealed := map[fileID]bool{} // has every file found
	for _, entry := range entries {
		created, sequence, ok := parseName(entry.Name())
		if !ok || !entry.Type().IsRegular() {
			continue
		}
		seg := &segment{name: entry.Name(), created: created}
		if info, err := entry.Info(); err == nil {
			seg.written = info.ModTime() // For a file that does not say.
		}
		isSealed, err := s.inspect(seg)
		_, seen := sealed[seg.id]
		switch {
		case seg.version > formatVersion:
			return l, &newerFormatError{s.path(seg), seg.version}
		case err != nil:
			s.warn(seg, err)
			l.unreadable = append(l.unreadable, seg)
		case seg.sequence != sequence || seen:
			s.warn(seg, fmt.Errorf("it is a renamed copy of segment %d", seg.sequence))
		default:
			found, sealed[seg.id] = append(found, seg), isSealed
		}
	}
	slices.SortFunc(found, func(a, b *segment) int { return cmp.Compare(a.sequence, b.sequence) })

	replaced := map[fileID]bool{} // true if by a sealed file
	for _, seg := range found {
		for _, id := range seg.replaces {
			if id != seg.id {
				replaced[id] = replaced[id] || sealed[seg.id]
			}
		}
	}
	for _, seg := range found {
		s.lastSequence = max(s.lastSequence, seg.sequence)
		switch safely, isReplaced := replaced[seg.id]; {
		case safely:
			l.superseded = append(l.superseded, seg)
		case isReplaced:
			s.warn(seg, errors.New("it is kept but not read, since the file that replaces it is damaged: remove that one and restart to use it"))
		default:
			if l.segments = append(l.segments, seg); !sealed[seg.id] {
				l.unsealed = append(l.unsealed, seg)
			}
		}
	}
	return l, nil
}

// inspect fills in seg from the two ends of its file.
func (s *Store) inspect(seg *segment) (sealed bool, err error) {
	f, err := s.openInside(seg.name)
	if err != nil {
		return false, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return false, err
	}
	seg.size = info.Size()
	r := &memberReader{file: f, size: seg.size, readAhead: 256}
	if seg.header, err = readHeader(r); err != nil {
		return false, err
	}
	e, sealed := readSeal(r)
	if sealed {
		seg.extent = e
	}
	return sealed, nil
}

func (s *Store) isMissing(seg *segment) bool {
	_, err := os.Lstat(s.path(seg))
	return errors.Is(err, fs.ErrNotExist)
}

// unlistMissing forgets the finished files that someone else has deleted.
func (s *Store) unlistMissing() {
	for _, seg := range slices.Clone(s.segments) {
		if s.streamWriting(seg) == nil && s.isMissing(seg) {
			s.unlist(seg)
		}
	}
}

// unlist forgets a file that is gone, and deletes its roll-up.
func (s *Store) unlist(seg *segment) {
	s.removeRollup(seg)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments = slices.DeleteFunc(s.segments, func(o *segment) bool { return o == seg })
}
