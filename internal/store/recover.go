package store

import (
	"bytes"
	"errors"
	"fmt"
	"os"
)

// repair finds the whole appends in a file that has no seal. If all that
// follows them is a torn append, it cuts that off and seals the file. A file
// that is damaged further in, or has lost its end, stays as it is, and is served up to the damage.
func (s *Store) repair(seg *segment, l listing) error {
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
	if len(seg.replaces) > 0 {
		return errors.New("it replaces other files, so it was written whole, but its end is missing")
	}
	if tailErr != nil {
		if found, err := commitFollows(r, stop+1); err != nil || found {
			return errors.Join(tailErr, err)
		}
	}
	if err := s.checkWhole(seg, l, seg.size > seg.committed); err != nil {
		return err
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
			if t, ok := writeTime(m); ok {
				pending.written = t
			}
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
	return int64(n)
}
