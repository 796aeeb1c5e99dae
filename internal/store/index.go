package store

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

// SampleType says what the values of a profile measure.
type SampleType struct {
	Name, Unit string
}

func (t SampleType) String() string { return t.Name + "/" + t.Unit }

// fileID is random, and so names one file's contents for ever. A sequence
// number comes round again once the newest files are deleted.
type fileID [16]byte

// header is the metadata of a segment's first member.
type header struct {
	version    uint64
	sequence   uint64
	sampleType SampleType
	id         fileID
	// replaces names the files whose profiles this one holds in their place.
	replaces []fileID
}

const (
	headerVersion  = 1
	headerSequence = 2
	headerType     = 3
	headerUnit     = 4
	headerID       = 5
	headerReplaces = 6
)

func (h header) marshal() []byte {
	b := putUint(nil, headerVersion, h.version)
	b = putUint(b, headerSequence, h.sequence)
	b = putString(b, headerType, h.sampleType.Name)
	b = putString(b, headerUnit, h.sampleType.Unit)
	b = putBytes(b, headerID, h.id[:])
	for _, id := range h.replaces {
		b = putBytes(b, headerReplaces, id[:])
	}
	return b
}

func readHeader(r *memberReader) (h header, err error) {
	m, err := r.member(0)
	if err != nil {
		return h, err
	}
	for f := range pprofwire.Fields(m.meta, &err) {
		switch f.Num {
		case headerVersion:
			h.version = f.N
		case headerSequence:
			h.sequence = f.N
		case headerType:
			h.sampleType.Name = string(f.Bytes)
		case headerUnit:
			h.sampleType.Unit = string(f.Bytes)
		case headerID:
			copy(h.id[:], f.Bytes)
		case headerReplaces:
			var id fileID
			copy(id[:], f.Bytes)
			h.replaces = append(h.replaces, id)
		}
	}
	if err != nil || m.kind != kindHeader {
		return h, &damageError{0, errors.New("no segment header")}
	}
	return h, nil
}

// record describes one stored profile. The metadata of a member of samples is
// a list of them, in the order of the payload.
type record struct {
	series          uint64
	start, duration int64
	total           int64  // of the samples' values
	length          uint64 // of the samples in the payload
	fingerprint     uint64 // 0 if a retry cannot be told from a new profile
}

const (
	indexRecord  = 1
	indexWritten = 2 // only in a commit

	recordSeries      = 1
	recordStart       = 2
	recordDuration    = 3
	recordTotal       = 4
	recordLength      = 5
	recordFingerprint = 6

	// maxRecords keeps a member's metadata within gzip's 64 KiB.
	maxRecords = 1000
)

func (r record) end() int64 { return r.start + r.duration }

// last is the profile's last instant.
func (r record) last() int64 { return max(r.start, r.end()-1) }

func (r record) isPossible() bool {
	return r.start >= 0 && r.duration >= 0 && r.duration <= math.MaxInt64-r.start && r.length <= maxPayload
}

func (r record) appendTo(meta []byte) []byte {
	var room [64]byte
	b := putUint(room[:0], recordSeries, r.series)
	b = putFixed64(b, recordStart, uint64(r.start))
	b = putUint(b, recordDuration, uint64(r.duration))
	b = putUint(b, recordTotal, uint64(r.total))
	b = putUint(b, recordLength, r.length)
	b = putFixed64(b, recordFingerprint, r.fingerprint)
	return putBytes(meta, indexRecord, b)
}

// appendRecords appends the records of m, if it is a member of samples.
func appendRecords(dst []record, m member) ([]record, error) {
	if m.kind != kindSamples {
		return dst, nil
	}
	var err error
	for item := range pprofwire.Fields(m.meta, &err) {
		if item.Num != indexRecord {
			continue
		}
		var r record
		for f := range pprofwire.Fields(item.Bytes, &err) {
			switch f.Num {
			case recordSeries:
				r.series = f.N
			case recordStart:
				r.start = int64(f.N)
			case recordDuration:
				r.duration = int64(f.N)
			case recordTotal:
				r.total = int64(f.N)
			case recordLength:
				r.length = f.N
			case recordFingerprint:
				r.fingerprint = f.N
			}
		}
		if !r.isPossible() {
			err = errors.New("impossible time or length in the index")
		}
		dst = append(dst, r)
	}
	if err != nil {
		return nil, &damageError{m.start, err}
	}
	return dst, nil
}

// writeTime returns when the append that m commits was made, if m says so.
func writeTime(m member) (t time.Time, ok bool) {
	if m.kind != kindSamples {
		return t, false
	}
	var err error
	for f := range pprofwire.Fields(m.meta, &err) {
		if f.Num == indexWritten {
			t, ok = time.Unix(0, int64(f.N)), true
		}
	}
	return t, ok
}

// summary says how many profiles there are, and what time they span.
type summary struct {
	profiles   int64
	start, end int64
}

const (
	sealProfiles = 1
	sealStart    = 2
	sealEnd      = 3
	sealWritten  = 4
	// sealLength comes last, so that the seal can be found from the end of the file.
	sealLength = 15
)

func (s *summary) add(o summary) {
	switch {
	case s.profiles == 0:
		*s = o
	case o.profiles != 0:
		*s = summary{s.profiles + o.profiles, min(s.start, o.start), max(s.end, o.end)}
	}
}

func (s *summary) addRecord(r record) { s.add(summary{1, r.start, r.end()}) }

// seal returns the member that ends a segment with these contents.
func (e *extent) seal() []byte {
	b := putUint(nil, sealProfiles, uint64(e.profiles))
	b = putUint(b, sealStart, uint64(e.start))
	b = putUint(b, sealEnd, uint64(e.end))
	b = putUint(b, sealWritten, uint64(unixNanos(e.written)))
	b = protowire.AppendTag(b, sealLength, protowire.Fixed32Type)
	b = protowire.AppendFixed32(b, uint32(fixedLen+len(b)+4+len(emptyBody)))
	return new(framer).appendMember(nil, kindSeal, flagCommit, b, nil)
}

// readSeal returns the extent of a whole file, or false if it does not end with a readable seal.
func readSeal(r *memberReader) (e extent, ok bool) {
	tail, err := r.bytes(r.size-4-int64(len(emptyBody)), 4+int64(len(emptyBody)))
	if err != nil || string(tail[4:]) != emptyBody {
		return e, false
	}
	m, err := r.member(r.size - int64(binary.LittleEndian.Uint32(tail)))
	if err != nil || m.kind != kindSeal || m.end != r.size {
		return e, false
	}
	e.committed, e.size = r.size, r.size
	for f := range pprofwire.Fields(m.meta, &err) {
		switch f.Num {
		case sealProfiles:
			e.profiles = int64(f.N)
		case sealStart:
			e.start = int64(f.N)
		case sealEnd:
			e.end = int64(f.N)
		case sealWritten:
			e.written = time.Unix(0, int64(f.N))
		}
	}
	return e, err == nil
}
