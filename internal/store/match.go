package store

import (
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// matcher decides what a selection takes, and keeps examples of what it saw.
type matcher struct {
	Selection
	groupBy  string
	from, to int64
	seed     uint64
	gauges   gauges

	maxKeys int
	keys    map[string]bool
	values  map[string]map[string]bool

	// These belong to the file being read.
	entries    *entries
	fileType   SampleType
	sampleKeys map[string]bool
	// needsLabels is set if a sample's own labels can decide whether it matches, or its group.
	needsLabels bool
	noted       bool
	states      map[uint64]*seriesState
}

// seriesState is a series of one file, and how it fares against the filters.
type seriesState struct {
	series
	id uint64
	// failed has the keys of the filters that only a sample's own attribute can still match.
	failed []string
	// excluded is set if no sample in the file has one of those.
	excluded bool
	gauge    *gauge // nil if it is summed, or of no interest
	noted    bool
	whole    class // of its samples taken together, once it has one
}

func (m *matcher) wantsType(t SampleType) bool { return m.Type == t.Name || m.Type == t.String() }

func (m *matcher) covers(r record) bool {
	return r.last() >= m.from && (r.last() < m.to || m.Ongoing && r.start <= m.to)
}

func (m *matcher) beginFile(t SampleType) {
	m.fileType, m.sampleKeys, m.noted, m.states = t, map[string]bool{}, false, map[uint64]*seriesState{}
	for id := range m.entries.count(sampleKeys) {
		m.sampleKeys[string(m.entries.entry(sampleKeys, id+1))] = true
	}
	m.needsLabels = m.groupBy != "" && m.sampleKeys[m.groupBy] || slices.ContainsFunc(m.Filters, func(f Filter) bool { return m.sampleKeys[f.Key] })
}

func (m *matcher) series(id uint64) *seriesState {
	if state, ok := m.states[id]; ok {
		return state
	}
	state := &seriesState{series: m.entries.series(id), id: id, whole: unmatched}
	for _, f := range m.Filters {
		if !f.matchesAny(state.labels) {
			state.failed = append(state.failed, f.Key)
			state.excluded = state.excluded || !m.sampleKeys[f.Key]
		}
	}
	if m.Average || isAveraged(m.fileType, state.series) {
		state.gauge = m.gauges.of(m.fileType, state)
	}
	m.states[id] = state
	return state
}

// matches reports whether a sample with these labels of its own passes the filters.
func (m *matcher) matches(of *seriesState, own []otlpprofile.Label) bool {
	for _, f := range m.Filters {
		if overrides := hasKey(own, f.Key); overrides && !f.matchesAny(own) || !overrides && slices.Contains(of.failed, f.Key) {
			m.noteLabels(own)
			return false
		}
	}
	return true
}

func (f Filter) matchesAny(labels []otlpprofile.Label) bool {
	return slices.ContainsFunc(labels, func(l otlpprofile.Label) bool { return l.Key == f.Key && f.Match(l.Text()) })
}

func hasKey(labels []otlpprofile.Label, key string) bool {
	return slices.ContainsFunc(labels, func(l otlpprofile.Label) bool { return l.Key == key })
}

// valueOf returns the first value of a key.
func valueOf(labels []otlpprofile.Label, key string) (string, bool) {
	for _, l := range labels {
		if l.Key == key {
			return l.Text(), true
		}
	}
	return "", false
}

// noteSeries takes examples from a series that has a profile in the range.
func (m *matcher) noteSeries(of *seriesState) {
	if !of.noted {
		of.noted = true
		m.noteLabels(of.labels)
	}
	if !m.noted {
		m.noted = true
		for key := range m.sampleKeys {
			addExample(m.keys, key, m.maxKeys)
		}
	}
}

func (m *matcher) noteLabels(labels []otlpprofile.Label) {
	for _, l := range labels {
		addExample(m.keys, l.Key, m.maxKeys)
		if values, ok := m.values[l.Key]; ok {
			addExample(values, l.Text(), MaxExamples)
		}
	}
}

func addExample(set map[string]bool, s string, limit int) {
	if len(set) < limit {
		set[s] = true
	}
}
