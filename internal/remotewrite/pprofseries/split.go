package pprofseries

import (
	"iter"
	"slices"

	"github.com/google/pprof/profile"
)

// Upper bounds on encoded sizes, besides text. They hold while ids fit three bytes, as they do up to MaxPartBytes.
const (
	headerBytes   = 4096
	sampleBytes   = 16
	frameBytes    = 4
	valueBytes    = 11
	labelBytes    = 10
	mappingBytes  = 64
	locationBytes = 28
	lineBytes     = 28
	functionBytes = 32
	textBytes     = 5
)

// MaxPartBytes is the highest limit that Split can keep to.
const MaxPartBytes = 8 << 20

// Split yields p in parts of at most so many samples and uncompressed bytes. Each
// has only the entries that it uses, numbered from 1 in order of first use, so its
// encoding does not depend on the dictionary that p came from. The parts share
// those entries: each is valid only until the next.
func Split(p *profile.Profile, maxSamples, maxBytes int, lost func(Loss, int)) iter.Seq[*profile.Profile] {
	return func(yield func(*profile.Profile) bool) {
		current := newPart(p)
		for _, s := range p.Sample {
			if !slices.ContainsFunc(s.Value, func(v int64) bool { return v != 0 }) {
				continue
			}
			if len(current.Sample) < maxSamples && current.add(s, maxBytes) {
				continue
			}
			if len(current.Sample) > 0 && !yield(current.Profile) {
				return
			}
			if current = newPart(p); !current.add(s, maxBytes) {
				lost(TooLarge, 1)
				current = newPart(p)
			}
		}
		if len(current.Sample) > 0 {
			yield(current.Profile)
		}
	}
}

type part struct {
	*profile.Profile
	size  int
	texts map[string]struct{}
}

func newPart(of *profile.Profile) *part {
	return &part{size: headerBytes, texts: map[string]struct{}{}, Profile: headerOf(of)}
}

func headerOf(p *profile.Profile) *profile.Profile {
	return &profile.Profile{SampleType: p.SampleType, PeriodType: p.PeriodType, Period: p.Period, TimeNanos: p.TimeNanos, DurationNanos: p.DurationNanos}
}

// add reports whether s fitted. If not, the part is as it was, but takes no more.
func (p *part) add(s *profile.Sample, maxBytes int) bool {
	locations, functions, mappings := len(p.Location), len(p.Function), len(p.Mapping)
	p.size += sampleBytes + frameBytes*len(s.Location) + valueBytes*len(s.Value)
	for name, values := range s.Label {
		p.size += labelBytes * len(values)
		p.addTexts(name)
		p.addTexts(values...)
	}
	for _, l := range s.Location {
		p.addLocation(l)
	}
	if p.size > maxBytes {
		p.Location, p.Function, p.Mapping = p.Location[:locations], p.Function[:functions], p.Mapping[:mappings]
		return false
	}
	p.Sample = append(p.Sample, s)
	return true
}

func (p *part) addLocation(l *profile.Location) {
	if !enter(&p.Location, l, &l.ID) {
		return
	}
	p.size += locationBytes + lineBytes*len(l.Line)
	if m := l.Mapping; m != nil && enter(&p.Mapping, m, &m.ID) {
		p.size += mappingBytes
		p.addTexts(m.File, m.BuildID)
	}
	for _, line := range l.Line {
		if f := line.Function; enter(&p.Function, f, &f.ID) {
			p.size += functionBytes
			p.addTexts(f.Name, f.SystemName, f.Filename)
		}
	}
}

// enter gives an entry the next id of a table, and reports false if it was there already.
func enter[T any](table *[]*T, entry *T, id *uint64) bool {
	if at := *id - 1; at < uint64(len(*table)) && (*table)[at] == entry {
		return false
	}
	*table = append(*table, entry)
	*id = uint64(len(*table))
	return true
}

func (p *part) addTexts(texts ...string) {
	for _, text := range texts {
		if _, ok := p.texts[text]; !ok {
			p.texts[text] = struct{}{}
			p.size += textBytes + len(text)
		}
	}
}
