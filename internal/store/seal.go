package store

import (
	"encoding/binary"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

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
