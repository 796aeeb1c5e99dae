//go:build linux && (amd64 || arm64)

package golang

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
)

// The limits hold for one tenant in one interval.
const (
	maxKeys, maxValues, maxLinks = 16, 64, 1024
	// OtherValue stands for a key's values past the limit.
	OtherValue = "[other]"
	entryBytes = 96
	// A tenant's labels may take one part in this many of the cache.
	labelShare = 48
)

// labelSets has one object for each of a tenant's sets of labels in an interval, so that samples with equal sets merge.
type labelSets struct {
	interval     uint64
	limit, bytes int
	// values has each key's.
	values map[string]map[string]bool
	sets   map[string]*aggregate.Labels
	// links counts the sets that have one.
	links int
}

// Bytes implements cache.Sized.
func (ls *labelSets) Bytes() int { return 256 + ls.bytes }

// labelReader has what is used again from sample to sample.
type labelReader struct {
	allowed []string

	sorted []*kernelLabel
	pairs  [][2][]byte
	key    []byte
}

func newLabelSets(interval uint64, limit int) *labelSets {
	return &labelSets{interval: interval, limit: limit, values: map[string]map[string]bool{}, sets: map[string]*aggregate.Labels{}}
}

func keyOf(label *kernelLabel) []byte { return label.Key[:min(int(label.KeyLength), len(label.Key))] }

func valueOf(label *kernelLabel) []byte {
	return label.Value[:min(int(label.ValueLength), len(label.Value))]
}

// read returns nil if nothing is left of a sample's labels, and how many it dropped or replaced.
func (l *labelReader) read(ls *labelSets, raw []kernelLabel) (set *aggregate.Labels, dropped int) {
	if len(raw) == 0 {
		return nil, 0
	}
	l.sorted = l.sorted[:0]
	for i := range raw {
		l.sorted = append(l.sorted, &raw[i])
	}
	slices.SortFunc(l.sorted, func(a, b *kernelLabel) int { return bytes.Compare(keyOf(a), keyOf(b)) })
	l.sorted = slices.CompactFunc(l.sorted, func(a, b *kernelLabel) bool { return bytes.Equal(keyOf(a), keyOf(b)) })
	var found aggregate.Labels
	l.takeLink(&found)

	l.pairs, l.key = l.pairs[:0], append(append(l.key[:0], found.Trace[:]...), found.Span[:]...)
	for _, label := range l.sorted {
		key, value := keyOf(label), valueOf(label)
		if len(value) == 0 || len(l.allowed) > 0 && !slices.ContainsFunc(l.allowed, func(k string) bool { return k == string(key) }) {
			continue
		}
		hasKey, hasValue := false, false
		if len(key) > 0 && len(key) == int(label.KeyLength) {
			hasKey, hasValue = ls.admit(key, value)
		}
		if !hasValue {
			dropped, value = dropped+1, []byte(OtherValue)
		}
		if hasKey {
			l.pairs = append(l.pairs, [2][]byte{key, value})
			l.key = append(append(append(l.key, byte(len(key)), byte(len(value))), key...), value...)
		}
	}
	// Links are as many as requests, so they give way long before labels have to.
	if found.Span != [8]byte{} && ls.sets[string(l.key)] == nil {
		ls.links++
		if ls.links > maxLinks || ls.bytes > ls.limit/2 {
			found, dropped = aggregate.Labels{}, dropped+1
			clear(l.key[:len(found.Trace)+len(found.Span)])
		}
	}
	if set = ls.sets[string(l.key)]; set != nil || len(l.pairs) == 0 && found.Span == [8]byte{} {
		return set, dropped
	} else if ls.bytes > ls.limit {
		return nil, len(raw)
	}
	set = &aggregate.Labels{Trace: found.Trace, Span: found.Span}
	for _, pair := range l.pairs {
		set.Pairs = append(set.Pairs, [2]string{string(pair[0]), string(pair[1])})
	}
	ls.sets[string(l.key)], ls.bytes = set, ls.bytes+entryBytes*(2+len(l.pairs))+2*len(l.key)
	return set, dropped
}

// admit reports whether a key, and its value, are within the limits.
func (ls *labelSets) admit(key, value []byte) (hasKey, hasValue bool) {
	values := ls.values[string(key)]
	if values[string(value)] {
		return true, true
	}
	if ls.bytes > ls.limit || len(values) >= maxValues || values == nil && len(ls.values) >= maxKeys {
		return values != nil, false
	}
	if values == nil {
		values = map[string]bool{}
		ls.values[string(key)] = values
		ls.bytes += 4 * entryBytes
	}
	values[string(value)] = true
	ls.bytes += entryBytes + len(value)
	return true, true
}

// takeLink turns two labels into a link, if they hold a trace's id and a span's.
func (l *labelReader) takeLink(set *aggregate.Labels) {
	var found aggregate.Labels
	holder := func(kind string, id []byte) int {
		return slices.IndexFunc(l.sorted, func(label *kernelLabel) bool {
			if value := valueOf(label); len(value) == 2*len(id) && names(keyOf(label), kind) {
				_, err := hex.Decode(id, value)
				return err == nil && len(bytes.Trim(id, "\x00")) > 0
			}
			return false
		})
	}
	if trace, span := holder("trace", found.Trace[:]), holder("span", found.Span[:]); trace >= 0 && span >= 0 {
		*set = found
		l.sorted[trace], l.sorted[span] = nil, nil
		l.sorted = slices.DeleteFunc(l.sorted, func(label *kernelLabel) bool { return label == nil })
	}
}

// names is true of trace_id, traceID, trace.id, otel.trace_id and the like.
func names(key []byte, kind string) bool {
	var letters [64]byte
	n := 0
	for _, c := range key {
		if c |= 0x20; c >= 'a' && c <= 'z' {
			letters[n], n = c, n+1
		}
	}
	rest, isKind := strings.CutPrefix(strings.TrimPrefix(string(letters[:n]), "otel"), kind)
	return isKind && rest == "id"
}
