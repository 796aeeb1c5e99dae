package scrape

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"sort"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	maxLabelsPerSample = 32
	maxLabelKeyBytes   = 128
	maxLabelValueBytes = 2048
	// maxLabelBytes is for an answer's distinct sets of labels, spelled out. It is half of what the store takes.
	maxLabelBytes = 2 << 20
	// labelOverhead is what the store counts for a label besides its text.
	labelOverhead = 16
)

func spelledOut(labels []otlpprofile.Label) (bytes int) {
	for _, l := range labels {
		bytes += labelOverhead + len(l.Key) + len(l.Text()) + len(l.Unit)
	}
	return bytes
}

// label is an attribute of a sample: all its values for one key.
type label struct {
	// index is its place in the dictionary, once it has been renamed.
	index         int32
	key           string
	values, bytes int
	tooLong       bool
	// rank is its key's place in the order of keeping.
	rank int
}

// labelSet is the labels that some samples have in common.
type labelSet struct {
	labels  []*label
	samples int
	// kept replaces the samples' attributes, if changed is set.
	kept    []int32
	changed bool
}

// boundLabels renames the labels that could pass for the agent's, and drops those that pass
// a limit. Every sample keeps its value. ofTarget is the resource's attributes.
func (m *message) boundLabels(ofTarget map[string]string) {
	labels, byIndices := map[int32]*label{}, map[string]*labelSet{}
	var sets, ofSamples []*labelSet
	var key []byte
	for _, p := range m.scope.Profiles().All() {
		for _, s := range p.Samples().All() {
			key = key[:0]
			for _, i := range s.AttributeIndices().All() {
				key = binary.LittleEndian.AppendUint32(key, uint32(i))
			}
			set := byIndices[string(key)]
			if set == nil {
				set = &labelSet{}
				for _, i := range s.AttributeIndices().All() {
					if labels[i] == nil {
						labels[i] = m.readLabel(i, ofTarget)
					}
					set.labels = append(set.labels, labels[i])
					set.changed = set.changed || labels[i].index != i
				}
				byIndices[string(key)] = set
				sets = append(sets, set)
			}
			set.samples++
			ofSamples = append(ofSamples, set)
		}
	}

	keys := rankKeys(labels)
	for _, set := range sets {
		m.boundSet(set)
	}
	if spelledOutSets(sets, keys) > maxLabelBytes {
		keys = sort.Search(keys, func(n int) bool { return spelledOutSets(sets, n+1) > maxLabelBytes })
	}
	for _, set := range sets {
		m.keepKeys(set, keys)
	}

	for _, p := range m.scope.Profiles().All() {
		for i, s := range p.Samples().All() {
			if set := ofSamples[i]; set.changed {
				s.AttributeIndices().FromRaw(set.kept)
			}
		}
		ofSamples = ofSamples[p.Samples().Len():]
	}
}

func (m *message) readLabel(index int32, ofTarget map[string]string) *label {
	values := m.tables.AppendAttribute(nil, index)
	l := &label{index: index, key: m.tables.AttributeKey(index), values: len(values), bytes: spelledOut(values)}
	l.tooLong = len(l.key) > maxLabelKeyBytes || slices.ContainsFunc(values, func(v otlpprofile.Label) bool {
		return len(v.Str)+len(v.Unit) > maxLabelValueBytes
	})
	if l.tooLong {
		return l
	}
	if key := otlpprofile.ProgramLabelKey(l.key, ofTarget); key != l.key {
		m.correct(LabelRenamed, 1, "the label %q could pass for one of the agent's, and became %q", l.key, key)
		// It is a copy, since a mapping or a profile may have the same attribute.
		table := m.tables.AttributeTable()
		renamed := table.AppendEmpty()
		table.At(int(index)).CopyTo(renamed)
		renamed.SetKeyStrindex(m.dictionary.String(key))
		l.index = int32(table.Len() - 1)
		l.bytes += l.values * (len(key) - len(l.key))
		l.key = key
	}
	return l
}

// rankKeys puts first the keys whose distinct values take the least room, and returns the number of keys.
// So a request's id is dropped before a tenant's name, and a key that stays is on all its samples.
func rankKeys(labels map[int32]*label) int {
	bytes := map[string]int{}
	for _, l := range labels {
		if !l.tooLong {
			bytes[l.key] += l.bytes
		}
	}
	keys := slices.SortedFunc(maps.Keys(bytes), func(a, b string) int { return cmp.Or(cmp.Compare(bytes[a], bytes[b]), cmp.Compare(a, b)) })
	ranks := make(map[string]int, len(keys))
	for rank, key := range keys {
		ranks[key] = rank
	}
	for _, l := range labels {
		l.rank = ranks[l.key]
	}
	return len(keys)
}

// boundSet applies the limits of one sample. They depend on that sample alone, so it looks the same in every answer.
func (m *message) boundSet(set *labelSet) {
	room := maxLabelsPerSample
	set.labels = slices.DeleteFunc(set.labels, func(l *label) bool {
		switch {
		case l.tooLong:
			m.correct(LabelDropped, l.values*set.samples, "the label %.64q has a key of over %d bytes or a value of over %d, and was dropped",
				l.key, maxLabelKeyBytes, maxLabelValueBytes)
		case l.values > room:
			m.correct(LabelDropped, l.values*set.samples, "a sample has over %d labels, so %q was dropped", maxLabelsPerSample, l.key)
		default:
			room -= l.values
			return false
		}
		set.changed = true
		return true
	})
}

// keepKeys leaves a set with the labels of the first keys.
func (m *message) keepKeys(set *labelSet, keys int) {
	for _, l := range set.labels {
		if l.rank < keys {
			set.kept = append(set.kept, l.index)
		} else {
			set.changed = true
			m.correct(LabelDropped, l.values*set.samples, "the labels take over %d MiB, so %q was dropped", maxLabelBytes>>20, l.key)
		}
	}
}

// spelledOutSets is the size of the distinct sets that the first keys would leave.
func spelledOutSets(sets []*labelSet, keys int) (total int) {
	seen := map[string]bool{}
	var key []byte
	for _, set := range sets {
		key = key[:0]
		bytes := 0
		for _, l := range set.labels {
			if l.rank < keys {
				key = binary.LittleEndian.AppendUint32(key, uint32(l.index))
				bytes += l.bytes
			}
		}
		if !seen[string(key)] {
			seen[string(key)] = true
			total += bytes
		}
	}
	return total
}
