package store

import (
	"encoding/binary"
	"maps"
	"os"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	// retryWindow is how many of a sample type's latest profiles are recognised when sent again.
	retryWindow = 16 * runLength
	runLength   = 4096
	// retryFiles is how many of its files are read to learn them after a restart.
	retryFiles = 64
)

// recent is a set of the latest fingerprints. Most are kept in sorted runs, at
// eight bytes each, and the oldest run is dropped whole.
type recent struct {
	newest map[uint64]struct{}
	runs   [][]uint64
}

func (r *recent) has(fingerprint uint64) bool {
	if _, ok := r.newest[fingerprint]; ok {
		return true
	}
	for _, run := range r.runs {
		if _, ok := slices.BinarySearch(run, fingerprint); ok {
			return true
		}
	}
	return false
}

func (r *recent) add(fingerprint uint64) {
	if fingerprint == 0 {
		return
	}
	if r.newest == nil {
		r.newest = map[uint64]struct{}{}
	}
	if r.newest[fingerprint] = struct{}{}; len(r.newest) < runLength {
		return
	}
	run := slices.AppendSeq(make([]uint64, 0, runLength), maps.Keys(r.newest))
	slices.Sort(run)
	clear(r.newest)
	if r.runs = append(r.runs, run); len(r.runs) > retryWindow/runLength {
		r.runs = slices.Delete(r.runs, 0, 1)
	}
}

// loadRecent learns the latest fingerprints of a sample type from its files.
func (s *Store) loadRecent(t SampleType) recent {
	var newestFirst []*segment
	var profiles int64
	for _, seg := range slices.Backward(s.segments) {
		if seg.sampleType == t && profiles < retryWindow && len(newestFirst) < retryFiles {
			newestFirst = append(newestFirst, seg)
			profiles += seg.profiles
		}
	}
	var r recent
	for _, seg := range slices.Backward(newestFirst) {
		if err := r.addFile(s.path(seg), seg.committed); err != nil {
			s.warn(seg, err)
		}
	}
	return r
}

func (r *recent) addFile(path string, size int64) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	reader := &memberReader{file: f, size: size, readAhead: scanReadAhead}
	var records []record
	for at := int64(0); at < size; {
		m, err := reader.member(at)
		if err != nil {
			return err
		}
		if records, err = appendRecords(records[:0], m); err != nil {
			return err
		}
		for _, rec := range records {
			r.add(rec.fingerprint)
		}
		at = m.end
	}
	return nil
}

// fingerprinter tells a profile that is sent again from a new one. It hashes
// contents and never indices, which change when a sender batches differently.
type fingerprinter struct {
	tables             otlpprofile.Tables
	stacks, locations  memo[uint64]
	attributes         memo[uint64]
	labels             []otlpprofile.Label
	profile, stack, at []byte
}

// of returns 0 for a profile with neither an id nor a time, since two equal
// ones may well be two measurements.
func (f *fingerprinter) of(in incoming) uint64 {
	p, le := in.profile, binary.LittleEndian
	id := p.ProfileID()
	if id.IsEmpty() && p.Time() == 0 {
		return 0
	}
	if id.IsEmpty() && f.stacks == nil {
		f.stacks.reset(f.tables.StackTable().Len())
		f.locations.reset(f.tables.LocationTable().Len())
		f.attributes.reset(f.tables.AttributeTable().Len())
	}
	b := f.profile[:0]
	b = append(b, id[:]...)
	b = le.AppendUint64(le.AppendUint64(b, uint64(p.Time())), p.DurationNano())
	b = appendText(b, in.scope.Name())
	// Sums, so that order does not matter. An id is not trusted alone, because
	// a processor may copy it to the parts of a profile.
	f.labels = f.tables.AppendAttributes(appendMap(f.labels[:0], in.resource), p.AttributeIndices())
	labels, samples := f.hashLabels(), uint64(0)
	for _, s := range p.Samples().All() {
		var key [16]byte
		le.PutUint64(key[:], uint64(otlpprofile.SampleValue(s)))
		if id.IsEmpty() {
			sum := f.hashStack(s.StackIndex())
			for _, i := range s.AttributeIndices().All() {
				sum += f.hashAttribute(i)
			}
			f.labels = f.tables.AppendLink(f.labels[:0], s.LinkIndex())
			le.PutUint64(key[8:], sum+f.hashLabels())
		}
		samples += xxh3.Hash(key[:])
	}
	f.profile = le.AppendUint64(le.AppendUint64(b, labels), samples)
	return max(1, xxh3.Hash(f.profile))
}

func (f *fingerprinter) hashLabels() (sum uint64) {
	for _, l := range f.labels {
		f.at = appendLabelText(f.at[:0], l)
		sum += xxh3.Hash(f.at)
	}
	return sum
}

func (f *fingerprinter) hashAttribute(i int32) uint64 {
	if f.attributes[i] == 0 {
		f.labels = f.tables.AppendAttribute(f.labels[:0], i)
		f.attributes[i] = f.hashLabels()
	}
	return f.attributes[i]
}

func (f *fingerprinter) hashStack(i int32) uint64 {
	if f.stacks[i] == 0 {
		f.stack = f.stack[:0]
		for _, l := range f.tables.Stack(i).All() {
			f.stack = binary.LittleEndian.AppendUint64(f.stack, f.hashLocation(l))
		}
		f.stacks[i] = xxh3.Hash(f.stack)
	}
	return f.stacks[i]
}

func (f *fingerprinter) hashLocation(i int32) uint64 {
	if f.locations[i] == 0 {
		l := f.tables.Location(i)
		b := binary.AppendUvarint(f.at[:0], l.Address())
		for _, line := range l.Lines().All() {
			b = binary.LittleEndian.AppendUint64(b, xxh3.HashString(f.tables.Function(line.FunctionIndex()).Name))
			b = binary.AppendVarint(b, line.Line())
		}
		f.at, f.locations[i] = b, xxh3.Hash(b)
	}
	return f.locations[i]
}

// appendText appends s so that it cannot run into what follows.
func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func appendLabelText(b []byte, l otlpprofile.Label) []byte {
	b = appendText(appendText(appendText(b, l.Key), l.Str), l.Unit)
	if l.IsNum {
		return binary.AppendVarint(append(b, 1), l.Num)
	}
	return append(b, 0)
}
