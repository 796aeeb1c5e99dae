package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"
)

// member is a member whose header has been checked.
type member struct {
	kind             memberKind
	commit           bool
	meta             []byte // valid until the reader's next call to member
	start, body, end int64  // offsets in the file
}

// damageError says that a file does not hold what was written, as opposed to
// an error in reading it, which may pass.
type damageError struct {
	offset int64
	cause  error
}

func (e *damageError) Error() string { return fmt.Sprintf("at byte %d: %v", e.offset, e.cause) }
func (e *damageError) Unwrap() error { return e.cause }

func isDamage(err error) bool {
	_, ok := errors.AsType[*damageError](err)
	return ok
}

var (
	errCutShort = errors.New("the file ends too early")
	errNoMember = errors.New("not the start of a member")
	errChecksum = errors.New("wrong checksum")
)

// memberReader reads the members in the first size bytes of a file.
type memberReader struct {
	file      io.ReaderAt
	size      int64
	readAhead int64

	window   []byte
	windowAt int64
	meta     []byte
	source   bytes.Reader
	inflate  io.ReadCloser
	probe    [1]byte
}

// scanReadAhead suits reading a whole file, where members can be tiny.
const scanReadAhead = 64 << 10

// reset points r at another file, and keeps its buffers.
func (r *memberReader) reset(file io.ReaderAt, size, readAhead int64) {
	r.file, r.size, r.readAhead, r.window = file, size, readAhead, r.window[:0]
}

// bytes returns n bytes at an offset. They are valid until the next call.
func (r *memberReader) bytes(at, n int64) ([]byte, error) {
	if at < 0 || at+n > r.size {
		return nil, &damageError{at, errCutShort}
	}
	if at < r.windowAt || at+n > r.windowAt+int64(len(r.window)) {
		want := int(min(max(n, r.readAhead), r.size-at))
		r.window = slices.Grow(r.window[:0], want)[:want]
		got, err := r.file.ReadAt(r.window, at)
		r.window, r.windowAt = r.window[:got], at
		if int64(got) < n {
			if errors.Is(err, io.EOF) {
				return nil, &damageError{at, errCutShort}
			}
			return nil, err
		}
	}
	return r.window[at-r.windowAt:][:n], nil
}

// member reads the header of the member at an offset.
func (r *memberReader) member(at int64) (member, error) {
	b, err := r.bytes(at, fixedLen)
	if err != nil {
		return member{}, err
	}
	le := binary.LittleEndian
	length := 12 + int64(le.Uint16(b[10:]))
	if string(b[:10]) != memberMagic || string(b[12:14]) != subfieldID || length < fixedLen || int64(le.Uint16(b[14:])) != length-16 {
		return member{}, &damageError{at, errNoMember}
	}
	if b, err = r.bytes(at, length); err != nil {
		return member{}, err
	}
	if le.Uint32(b[16:]) != crc32.ChecksumIEEE(b[20:]) {
		return member{}, &damageError{at, errChecksum}
	}
	r.meta = append(r.meta[:0], b[fixedLen:]...)
	m := member{kind: memberKind(b[20]), commit: b[21]&flagCommit != 0, meta: r.meta, start: at, body: at + length}
	if m.end = m.body + int64(le.Uint32(b[22:])); m.end > r.size {
		return member{}, &damageError{at, errCutShort}
	}
	return m, nil
}

// payload inflates and checks a member's payload, in buf if that has room.
func (r *memberReader) payload(m member, buf []byte) ([]byte, error) {
	if n := m.end - m.body; n < trailerLen || n > 2*maxPayload {
		return nil, &damageError{m.start, fmt.Errorf("impossible body length %d", n)}
	}
	body, err := r.bytes(m.body, m.end-m.body)
	if err != nil {
		return nil, err
	}
	stream, trailer := body[:len(body)-trailerLen], body[len(body)-trailerLen:]
	length := int64(binary.LittleEndian.Uint32(trailer[4:]))
	const maxDeflateRatio = 1032
	if length > maxPayload || length > maxDeflateRatio*int64(len(stream)) {
		return nil, &damageError{m.start, fmt.Errorf("impossible payload length %d", length)}
	}
	r.source.Reset(stream)
	if r.inflate == nil {
		r.inflate = flate.NewReader(&r.source)
	} else if err := r.inflate.(flate.Resetter).Reset(&r.source, nil); err != nil {
		return nil, err
	}
	buf = slices.Grow(buf[:0], int(length))[:length]
	if _, err := io.ReadFull(r.inflate, buf); err != nil {
		return nil, &damageError{m.start, err}
	}
	// A trailer of zeros would otherwise pass, as that of an empty payload.
	if n, err := r.inflate.Read(r.probe[:]); n != 0 || !errors.Is(err, io.EOF) {
		return nil, &damageError{m.start, errors.New("the payload does not end where its trailer says")}
	}
	if crc32.ChecksumIEEE(buf) != binary.LittleEndian.Uint32(trailer) {
		return nil, &damageError{m.start, errChecksum}
	}
	return buf, nil
}
