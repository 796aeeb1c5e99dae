package store

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/pprofwire"
)

const (
	// maxCached bounds the samples of a segment whose rows are remembered.
	maxCached = 400_000
	noRow     = -1
)

// scan is the state of one Select.
type scan struct {
	Selection
	from, to int64
	merger   merger

	result                 Selected
	matched                summary
	sampleType, periodType SampleType
	period                 int64

	// These belong to the segment being read.
	fileType SampleType
	decoder  *decoder
	series   map[uint64]*seriesState
	cache    map[digest]int32 // rows, by series and encoded sample

	records []record
	payload []byte
	stack   []uint64
	labels  []otlpprofile.Label
}

// seriesState is a series, and how it fares against the filters.
type seriesState struct {
	series
	digest digest
	// failed has the keys of the filters that only a sample's own attribute can still match.
	failed []string
}

// segment merges the matching samples of one file. A damaged member of samples
// costs only its own; any other damage costs the rest of the file.
func (sc *scan) segment(ctx context.Context, r *memberReader, t SampleType) (damage, err error) {
	sc.fileType, sc.series = t, map[uint64]*seriesState{}
	sc.decoder.reset()
	clear(sc.cache)
	for at := int64(0); at < r.size; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		m, err := r.member(at)
		switch {
		case err != nil:
		case m.kind == kindHeader || m.kind == kindDictionary:
			var payload []byte
			if payload, err = r.payload(m, nil); err == nil {
				sc.decoder.load(payload)
			}
		default:
			if err = sc.samples(r, m); isDamage(err) {
				damage, err = cmp.Or(damage, err), nil
			}
		}
		if sc.decoder.err != nil {
			err = &damageError{at, sc.decoder.err}
		}
		if isDamage(err) {
			return err, nil
		} else if err != nil {
			return nil, err
		}
		at = m.end
	}
	return damage, nil
}

func (sc *scan) covers(r record) bool {
	last := max(r.start, r.end()-1)
	return last >= sc.from && (last < sc.to || sc.Ongoing && r.start <= sc.to)
}

// samples merges the matching profiles of one member, which it inflates only if it has any.
func (sc *scan) samples(r *memberReader, m member) (err error) {
	if sc.records, err = appendRecords(sc.records[:0], m); err != nil {
		return err
	}
	inflated, end := false, uint64(0)
	for _, rec := range sc.records {
		start := end
		end += rec.length
		if !sc.covers(rec) {
			continue
		}
		of := sc.seriesByID(rec.series)
		if slices.ContainsFunc(of.failed, func(key string) bool { return !sc.decoder.sampleKeys[key] }) {
			continue
		}
		if !inflated {
			if sc.payload, err = r.payload(m, sc.payload); err != nil {
				return err
			}
			inflated = true
		}
		if end > uint64(len(sc.payload)) {
			return &damageError{m.start, errors.New("the index runs past the payload")}
		}
		matched, err := sc.profile(sc.payload[start:end], of)
		if errors.Is(err, pprofwire.ErrMalformed) {
			return &damageError{m.start, err}
		} else if err != nil {
			return err
		}
		if matched {
			if sc.matched.profiles > 0 && sc.sampleType != sc.fileType {
				return &MixedUnitsError{sc.sampleType, sc.fileType}
			}
			sc.matched.addRecord(rec)
			sc.sampleType, sc.periodType, sc.period = sc.fileType, of.periodType, of.period
		}
	}
	return nil
}

func (sc *scan) seriesByID(id uint64) *seriesState {
	if state, ok := sc.series[id]; ok {
		return state
	}
	state := &seriesState{series: sc.decoder.series(id)}
	var key []byte
	for _, l := range state.labels {
		key = appendLabelText(key, l)
		sc.noteExample(l)
	}
	for key := range sc.decoder.sampleKeys {
		addExample(sc.result.Keys, key)
	}
	state.digest = xxh3.Hash128Seed(key, sc.merger.seed)
	for _, f := range sc.Filters {
		if !f.matchesAny(state.labels) {
			state.failed = append(state.failed, f.Key)
		}
	}
	sc.series[id] = state
	return state
}

func (f Filter) matchesAny(labels []otlpprofile.Label) bool {
	return slices.ContainsFunc(labels, func(l otlpprofile.Label) bool { return l.Key == f.Key && f.Match(l.Text()) })
}

func (sc *scan) noteExample(l otlpprofile.Label) {
	addExample(sc.result.Keys, l.Key)
	if values, ok := sc.result.Values[l.Key]; ok {
		addExample(values, l.Text())
	}
}

func addExample(set map[string]bool, s string) {
	if len(set) < MaxExamples {
		set[s] = true
	}
}

// profile merges the matching samples of one profile.
func (sc *scan) profile(encoded []byte, of *seriesState) (matched bool, err error) {
	matched = len(encoded) == 0 && len(of.failed) == 0
	for len(encoded) > 0 {
		var sample pprofwire.Field
		if sample, encoded, err = pprofwire.Next(encoded); err != nil {
			return false, err
		}
		if sample.Num != pprofwire.ProfileSample {
			continue
		}
		value, rest, err := pprofwire.Next(sample.Bytes)
		if err != nil || value.Num != pprofwire.SampleValue {
			return false, pprofwire.ErrMalformed
		}
		key := xxh3.Hash128Seed(rest, sc.merger.seed)
		key.Hi, key.Lo = key.Hi^of.digest.Hi, key.Lo^of.digest.Lo
		row, ok := sc.cache[key]
		if !ok {
			if row, err = sc.findRow(rest, of); err != nil {
				return false, err
			}
			if len(sc.cache) >= maxCached {
				clear(sc.cache)
			}
			sc.cache[key] = row
		}
		if row != noRow {
			sc.merger.values[row] += int64(value.N)
			matched = true
		}
	}
	return matched, nil
}

func (sc *scan) findRow(encoded []byte, of *seriesState) (int32, error) {
	sc.stack, sc.labels = sc.decoder.sample(encoded, sc.stack[:0], sc.labels[:0])
	for _, f := range sc.Filters {
		overrides := slices.ContainsFunc(sc.labels, func(l otlpprofile.Label) bool { return l.Key == f.Key })
		if overrides && !f.matchesAny(sc.labels) || !overrides && slices.Contains(of.failed, f.Key) {
			for _, l := range sc.labels {
				sc.noteExample(l)
			}
			return noRow, nil
		}
	}
	return sc.merger.row(sc.decoder, of, sc.stack, sc.labels)
}
