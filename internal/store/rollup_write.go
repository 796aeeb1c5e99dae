package store

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

const (
	// maxRollupMemory bounds what is held while a roll-up is made. One that needs more gets less depth.
	maxRollupMemory = 48 << 20
	// pageSize is where a page is cut, before compression.
	pageSize = 32 << 10

	// rolledEntryCost is that of a dictionary entry's span, new id and digest.
	rolledEntryCost = 28
	// rolledSumCost is that of a sum in the map, and then in its series' list.
	rolledSumCost    = 48
	rolledSeriesCost = 150
)

var errRollupTooLarge = errors.New("its roll-up needs too much memory")

// rollupMaker sums the profiles of one segment.
type rollupMaker struct {
	rollupHeader
	limit int
	// source has the segment's dictionary, and then its stacks and label sets.
	source pool
	series []rolledSeries // by id, from 1
	sums   map[rolledKey]int64
	size   int // of all but the sums, stacks and label sets

	parts  []rolledRow
	partOf map[uint32]int
}

type rolledSeries struct {
	records, parts []byte
	previous       record
	rows           []rolledRow
}

type rolledKey struct{ series, labelSet, stack uint32 }

type rolledRow struct {
	labelSet, stack uint32
	value           int64
}

// writeRollup writes the roll-up of the segment that r has open, at the depth of h.
func writeRollup(ctx context.Context, out io.WriterAt, r *segmentReader, h rollupHeader, limit int) error {
	m := &rollupMaker{rollupHeader: h, limit: limit, sums: map[rolledKey]int64{}}
	r.dictionary = &m.source.entries
	if err := r.load(ctx); err != nil {
		return err
	}
	m.size = len(m.source.data) + len(m.source.spans[serieses])*rolledSeriesCost
	if h.Depth == withRows {
		for _, spans := range m.source.spans {
			m.size += len(spans) * rolledEntryCost
		}
	}
	if m.isFull() {
		return errRollupTooLarge
	}
	m.series = make([]rolledSeries, m.source.count(serieses)+1)
	if err := r.eachProfile(ctx, func(rec record) error { return m.add(r, rec) }); err != nil {
		return err
	}
	if err := m.write(ctx, out); err != nil || m.source.err == nil {
		return err
	}
	return &damageError{0, m.source.err}
}

func (m *rollupMaker) isFull() bool {
	return m.size+m.source.size+len(m.source.spans[stacks])*rolledEntryCost+len(m.sums)*rolledSumCost > m.limit
}

func (m *rollupMaker) add(r *segmentReader, rec record) error {
	if rec.series == 0 || rec.series >= uint64(len(m.series)) {
		return &damageError{r.current.start, errors.New("a series is not in the dictionary")}
	}
	s := &m.series[rec.series]
	m.size -= cap(s.records) + cap(s.parts)
	// These differences are mostly zero.
	s.records = binary.AppendVarint(s.records, rec.start-s.previous.end())
	s.records = binary.AppendVarint(binary.AppendVarint(s.records, rec.duration-s.previous.duration), rec.total)
	s.previous = rec
	if m.Depth >= withParts {
		if err := m.addSamples(r, rec); err != nil {
			return err
		}
		s.parts = binary.AppendUvarint(s.parts, uint64(len(m.parts)))
		for _, part := range m.parts {
			s.parts = binary.AppendVarint(binary.AppendUvarint(s.parts, uint64(part.labelSet)), part.value)
		}
	}
	if m.size += cap(s.records) + cap(s.parts); m.isFull() {
		return errRollupTooLarge
	}
	return nil
}

func (m *rollupMaker) addSamples(r *segmentReader, rec record) error {
	if m.partOf == nil || len(m.parts) > 1024 { // Clearing a map takes as long as it was ever large.
		m.partOf = map[uint32]int{}
	}
	clear(m.partOf)
	m.parts = m.parts[:0]
	return r.eachSample(rec, func(s sample) error {
		labelSet := uint32(m.source.intern(labelSets, s.labels))
		i, ok := m.partOf[labelSet]
		if !ok {
			i = len(m.parts)
			m.partOf[labelSet], m.parts = i, append(m.parts, rolledRow{labelSet: labelSet})
		}
		if m.parts[i].value += s.value; m.Depth >= withRows {
			m.sums[rolledKey{uint32(rec.series), labelSet, uint32(m.source.intern(stacks, s.stack))}] += s.value
		}
		if m.isFull() {
			return errRollupTooLarge
		}
		return nil
	})
}

func (m *rollupMaker) write(ctx context.Context, out io.WriterAt) error {
	for key, value := range m.sums {
		s := &m.series[key.series]
		s.rows = append(s.rows, rolledRow{key.labelSet, key.stack, value})
	}
	m.sums, m.source.indexes = nil, [tableCount]poolIndex{}

	w := &pageWriter{out: out, offset: int64(len(m.encode()))}
	from := &m.source.entries
	names, digests := newCopier(from, w.add), newDigester(from, m.Seed)
	for id := range from.count(sampleKeys) {
		w.add(sampleKeys, from.entry(sampleKeys, id+1))
	}
	// Taken in order, series and label sets keep their ids, and their text is in the first pages.
	for _, t := range []table{serieses, labelSets} {
		for id := range from.count(t) {
			names.copy(t, id+1)
		}
	}
	// Stacks and their names are numbered as the series first use them, so those of one series are in few pages.
	var b []byte
	for _, s := range m.series[1:] {
		slices.SortFunc(s.rows, compareRolledRows)
		for i := range s.rows {
			if i%1024 == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			stack := uint64(s.rows[i].stack)
			if s.rows[i].stack = uint32(names.copy(stacks, stack)); w.counts[stacks] > w.counts[stackDigests] {
				b = appendDigest(b[:0], digests.digest(stacks, stack))
				w.add(stackDigests, b)
			}
		}
		slices.SortFunc(s.rows, compareRolledRows)
		b = b[:0]
		var previous uint32
		for _, row := range s.rows {
			b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(row.stack-previous)), uint64(row.labelSet))
			b, previous = binary.AppendVarint(b, row.value), row.stack
		}
		w.add(seriesRows, b)
		w.add(seriesRecords, s.records)
		w.add(seriesParts, s.parts)
	}
	m.PageList = w.finish()
	w.offset = 0
	w.write(m.encode())
	return w.err
}

func compareRolledRows(a, b rolledRow) int {
	return cmp.Compare(uint64(a.stack)<<32|uint64(a.labelSet), uint64(b.stack)<<32|uint64(b.labelSet))
}

// pageWriter writes the entries of a roll-up as they come. The first error sticks.
type pageWriter struct {
	framer
	out    io.WriterAt
	offset int64
	err    error

	pending         [tableCount][]byte
	counts, written [tableCount]uint64
	list, buffer    []byte
}

func (w *pageWriter) add(t table, entry []byte) uint64 {
	w.counts[t]++
	if w.pending[t] = append(binary.AppendUvarint(w.pending[t], uint64(len(entry))), entry...); len(w.pending[t]) >= pageSize {
		w.flush(t)
	}
	return w.counts[t]
}

func (w *pageWriter) flush(t table) {
	for _, n := range []uint64{uint64(t), w.counts[t] - w.written[t], uint64(w.offset)} {
		w.list = binary.AppendUvarint(w.list, n)
	}
	w.buffer = w.appendMember(w.buffer[:0], kindPage, 0, nil, w.pending[t])
	w.write(w.buffer)
	w.pending[t], w.written[t] = w.pending[t][:0], w.counts[t]
}

// finish returns the offset of the list of pages.
func (w *pageWriter) finish() int64 {
	for t := range tableCount {
		if len(w.pending[t]) > 0 {
			w.flush(t)
		}
	}
	offset := w.offset
	w.write(w.appendMember(nil, kindPageList, flagCommit, nil, w.list))
	return offset
}

func (w *pageWriter) write(b []byte) {
	if w.err == nil {
		_, w.err = w.out.WriteAt(b, w.offset)
	}
	w.offset += int64(len(b))
}
