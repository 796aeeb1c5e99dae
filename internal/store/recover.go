package store

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
)

// list finds the store's files without changing any, and returns those that
// have no seal. A file is the store's if its name is that of a segment and its
// header has the same sequence number; no other is ever read, cut or deleted.
func (s *Store) list() (unsealed []*segment, err error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		sequence, ok := sequenceOf(entry.Name())
		if !ok || !entry.Type().IsRegular() {
			continue
		}
		seg := &segment{name: entry.Name(), sequence: sequence}
		sealed, err := s.inspect(seg)
		if _, newer := errors.AsType[*newerFormatError](err); newer {
			return nil, err
		} else if err != nil {
			s.warn(seg, err)
			continue
		}
		s.lastSequence = max(s.lastSequence, sequence)
		s.segments = append(s.segments, seg)
		if !sealed {
			unsealed = append(unsealed, seg)
		}
	}
	slices.SortFunc(s.segments, func(a, b *segment) int { return cmp.Compare(a.sequence, b.sequence) })
	return unsealed, nil
}

// inspect fills in seg from the two ends of its file.
func (s *Store) inspect(seg *segment) (sealed bool, err error) {
	f, err := os.Open(s.path(seg))
	if err != nil {
		return false, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return false, err
	}
	r := &memberReader{file: f, size: info.Size(), readAhead: 256}
	h, err := readHeader(r)
	switch {
	case err != nil:
		return false, err
	case h.version > formatVersion:
		return false, &newerFormatError{f.Name(), h.version}
	case h.sequence != seg.sequence:
		return false, fmt.Errorf("it is a renamed copy of segment %d", h.sequence)
	}
	seg.sampleType, seg.size, seg.written = h.sampleType, info.Size(), info.ModTime()
	if sum, ok := readSeal(r); ok {
		seg.summary, seg.committed = sum, seg.size
		return true, nil
	}
	return false, nil
}

// repair finds the whole appends in a file that has no seal. If all that
// follows them is a torn append, it cuts that off and seals the file. A file
// that is damaged further in stays as it is, and is served up to the damage.
func (s *Store) repair(seg *segment) error {
	f, err := os.OpenFile(s.path(seg), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	r := &memberReader{file: f, size: seg.size, readAhead: scanReadAhead}
	stop, tailErr := findCommitted(r, &seg.extent)
	if tailErr != nil && !isDamage(tailErr) {
		return tailErr
	}
	if tailErr != nil {
		if found, err := commitFollows(r, stop+1); err != nil || found {
			return errors.Join(tailErr, err)
		}
	}
	if cut := seg.size - seg.committed; cut > 0 {
		if err := f.Truncate(seg.committed); err != nil {
			return err
		}
		seg.size = seg.committed
		if s.options.OnDamage != nil {
			s.options.OnDamage(f.Name(), fmt.Errorf("cut off the last %d bytes, which were an unfinished write", cut))
		}
	}
	seg.size += writeSeal(f, seg.extent)
	// A process that was killed may have left whole appends unflushed. Their
	// retries will be acknowledged without a write, so they must be safe now.
	return f.Sync()
}

// findCommitted sets e to the appends that are whole, and returns the offset
// and the error at which reading stopped. Each append is flushed before the
// next begins, so only the payloads of the last can have been lost in a crash.
func findCommitted(r *memberReader, e *extent) (stop int64, err error) {
	previous, pending := *e, *e
	var records []record
	for stop < r.size {
		var m member
		if m, err = r.member(stop); err != nil {
			break
		}
		if records, err = appendRecords(records[:0], m); err != nil {
			break
		}
		for _, rec := range records {
			pending.addRecord(rec)
		}
		if stop = m.end; m.commit {
			pending.committed = m.end
			previous, *e = *e, pending
		}
	}
	if e.committed == r.size && previous.committed > 0 {
		if err = checkPayloads(r, previous.committed); isDamage(err) {
			*e = previous
		}
	}
	return stop, err
}

func checkPayloads(r *memberReader, at int64) error {
	var buf []byte
	for at < r.size {
		m, err := r.member(at)
		if err != nil {
			return err
		}
		if buf, err = r.payload(m, buf); err != nil {
			return err
		}
		at = m.end
	}
	return nil
}

// commitFollows reports whether the end of an append can be found at or after an offset.
func commitFollows(r *memberReader, at int64) (bool, error) {
	for at+fixedLen <= r.size {
		chunk, err := r.bytes(at, min(scanReadAhead, r.size-at))
		if err != nil {
			return false, err
		}
		i := bytes.Index(chunk, []byte(memberMagic))
		if i < 0 {
			at += int64(len(chunk) - len(memberMagic) + 1)
			continue
		}
		if m, err := r.member(at + int64(i)); err == nil && m.commit {
			return true, nil
		} else if err != nil && !isDamage(err) {
			return false, err
		}
		at += int64(i) + 1
	}
	return false, nil
}

// writeSeal ends a file with its summary, and returns the bytes added. A seal
// only saves Open from reading the file, so failing to write one is no error.
func writeSeal(f *os.File, e extent) int64 {
	n, err := f.WriteAt(e.seal(), e.committed)
	if err != nil {
		_ = f.Truncate(e.committed)
		n = 0
	}
	// Retention goes by this time, which a seal must not move.
	_ = os.Chtimes(f.Name(), e.written, e.written)
	return int64(n)
}
