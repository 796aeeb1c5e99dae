package store

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

const (
	// A file below smallFile is merged with others, up to mergedFile.
	smallFile  = 1 << 20
	mergedFile = 8 << 20
	// mergeWindow is the most time between the last writes of merged files.
	mergeWindow = 24 * time.Hour
	// minInputs is how many it takes to merge before their window has passed.
	minInputs = 8
	maxInputs = 256
)

var errMergedTooLarge = errors.New("the merged file would be too large to read")

// chooseMerge returns small files of one stream, or nil. Windows are
// fixed, or a file could take in newer ones for ever and never age.
func (s *Store) chooseMerge(finished []view) []view {
	window, target := s.withinRetention(mergeWindow, mergedFile)
	window = max(window, 1)
	type key struct {
		streamKey
		window int64
	}
	groups, sizes := map[key][]view{}, map[key]int64{}
	var keys []key
	for _, v := range finished {
		if v.size >= min(smallFile, target/4) || v.segment.unmergeable || len(s.leftovers(v.segment)) > 0 {
			continue
		}
		k := key{v.segment.streamKey, unixNanos(v.written) / int64(window)}
		if len(groups[k]) == maxInputs || sizes[k]+v.size > target {
			return groups[k]
		}
		if groups[k] == nil {
			keys = append(keys, k)
		}
		groups[k], sizes[k] = append(groups[k], v), sizes[k]+v.size
	}
	current := unixNanos(s.options.Now()) / int64(window)
	for _, k := range keys {
		if n := len(groups[k]); n >= minInputs || n > 1 && k.window < current {
			return groups[k]
		}
	}
	return nil
}

// merge replaces files with one that has the same profiles.
func (s *Store) merge(ctx context.Context, inputs []view) error {
	s.writeMu.Lock()
	seg := s.newSegment(inputs[0].segment.streamKey, slices.MinFunc(inputs, byAge).segment.created)
	s.writeMu.Unlock()
	for _, v := range inputs {
		seg.replaces = append(seg.replaces, v.segment.id)
		seg.add(v.summary)
		seg.written = v.written
	}
	copied := 0
	err := s.produce(seg.name, inputs, func(f *os.File) error {
		w := newMergeWriter(f, seg)
		for _, v := range inputs {
			if err := s.readInput(&w.input, v, func() error { return w.copyInput(ctx) }); err != nil {
				return err
			}
			copied++
		}
		return w.finish()
	}, func(size int64) {
		seg.committed, seg.size = size, size
		for _, v := range inputs {
			s.segments = slices.DeleteFunc(s.segments, func(o *segment) bool { return o == v.segment })
			s.superseded = append(s.superseded, v.segment)
			if i := slices.Index(s.lastAppend, v.segment); i >= 0 {
				s.lastAppend[i] = seg
			}
		}
		s.segments = append(s.segments, seg)
	})
	if !errors.Is(err, errMergedTooLarge) {
		return err
	}
	if copied > 1 {
		return s.merge(ctx, inputs[:copied])
	}
	inputs[0].segment.unmergeable = true
	return nil
}

// mergeWriter writes the profiles of several segments as one, with one dictionary.
type mergeWriter struct {
	framer
	out        io.Writer
	segment    *segment
	dictionary *dictionary
	started    bool

	input segmentReader
	ids   *copier

	records                       int
	meta, samples, sample, buffer []byte
}

func newMergeWriter(out io.Writer, seg *segment) *mergeWriter {
	w := &mergeWriter{out: out, segment: seg, dictionary: newDictionary(new(idCache)), input: segmentReader{dictionary: new(entries)}}
	w.ids = newCopier(w.input.dictionary, func(t table, entry []byte) uint64 {
		if t == texts {
			return w.dictionary.text(string(entry))
		}
		return w.dictionary.entry(t, entry)
	})
	return w
}

func (w *mergeWriter) copyInput(ctx context.Context) error {
	if err := w.input.load(ctx); err != nil {
		return err
	}
	from := w.input.dictionary
	w.ids.reset()
	if !w.started {
		w.started = true
		first := from.series(min(1, from.count(serieses)))
		if _, err := w.out.Write(w.encodeHeader(w.segment.header, w.dictionary, first.periodType, first.period, w.segment.start)); err != nil {
			return err
		}
	}
	for id := range from.count(sampleKeys) {
		w.dictionary.sampleKey(string(from.entry(sampleKeys, id+1)))
	}
	return w.input.eachProfile(ctx, w.copyProfile)
}

func (w *mergeWriter) copyProfile(rec record) error {
	before := len(w.samples)
	err := w.input.eachSample(rec, func(s sample) error {
		w.sample = putUintAlways(w.sample[:0], pprofwire.SampleValue, uint64(s.value))
		if len(s.stack) > 0 {
			w.sample = putBytes(w.sample, pprofwire.SampleLocations, w.ids.rewrite(stacks, s.stack))
		}
		w.sample = append(w.sample, w.ids.rewrite(labelSets, s.labels)...)
		w.samples = putBytes(w.samples, pprofwire.ProfileSample, w.sample)
		return w.checkSize()
	})
	if err != nil {
		return err
	}
	rec.series, rec.length = w.ids.copy(serieses, rec.series), uint64(len(w.samples)-before)
	w.meta = rec.appendTo(w.meta)
	if err := w.checkSize(); err != nil {
		return err
	}
	if w.records++; w.records == maxRecords || len(w.samples) >= targetPayload {
		return w.flush()
	}
	return nil
}

func (w *mergeWriter) checkSize() error {
	if w.dictionary.written.bytes+len(w.dictionary.pending)+len(w.samples) > maxSegmentDictionary {
		return errMergedTooLarge
	}
	return nil
}

func (w *mergeWriter) flush() error {
	w.buffer = w.buffer[:0]
	if d := w.dictionary; len(d.pending) > 0 {
		w.buffer = w.appendMember(w.buffer, kindDictionary, 0, nil, d.pending)
		d.commit()
	}
	w.buffer = w.appendMember(w.buffer, kindSamples, flagCommit, w.meta, w.samples)
	w.records, w.meta, w.samples = 0, w.meta[:0], w.samples[:0]
	_, err := w.out.Write(w.buffer)
	return err
}

func (w *mergeWriter) finish() error {
	w.samples = putUint(w.samples, pprofwire.ProfileDuration, uint64(w.segment.end-w.segment.start))
	w.meta = putFixed64(w.meta, indexWritten, uint64(unixNanos(w.segment.written)))
	if err := w.flush(); err != nil {
		return err
	}
	_, err := w.out.Write(w.segment.seal())
	return err
}
