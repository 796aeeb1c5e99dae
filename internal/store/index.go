package store

import (
	"errors"
	"math"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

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
