package store

// view is a segment as far as it went at one moment.
type view struct {
	segment *segment
	extent
	rollupState
}

func (s *Store) views() []view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.viewsLocked()
}

func (s *Store) viewsLocked() []view {
	out := make([]view, len(s.segments))
	for i, seg := range s.segments {
		out[i] = view{seg, seg.extent, seg.rollupState}
	}
	return out
}

// pin returns views whose files compaction leaves in place until unpin. Retention does not wait.
func (s *Store) pin() []view {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, seg := range s.segments {
		seg.readers++
	}
	return s.viewsLocked()
}

func (s *Store) unpin(views []view) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range views {
		v.segment.readers--
	}
}
