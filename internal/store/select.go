package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// Selection says which samples to merge.
type Selection struct {
	// Type is the name of a sample type. Unit may be empty if the matches have only one.
	Type, Unit string
	// A profile is taken whole if its last instant is in [From, To), so
	// ranges that meet never share one.
	From, To time.Time
	// Ongoing also takes profiles that began by To and end after it, as those
	// from a clock that runs ahead do.
	Ongoing bool
	// Filters must all match.
	Filters []Filter
	// MemoryLimit bounds the result, in bytes. Past it, stacks are truncated.
	MemoryLimit int
}

// Filter matches a sample that has, or whose profile or resource has, an
// attribute with this key and a matching value.
type Filter struct {
	Key   string
	Match func(value string) bool
}

// Selected describes the result of Select.
type Selected struct {
	// Profiles is how many had a part in the result.
	Profiles int64
	// Total is the sum of the values, and Truncated the part of it under TruncatedFrame.
	Total, Truncated int64
	// DamagedFiles is how many files were skipped, wholly or in part.
	DamagedFiles int
	// Keys has some of the attribute keys seen in the time range, and Values
	// some of the values of those that filters name, to explain an empty result.
	Keys   map[string]bool
	Values map[string]map[string]bool
}

// MaxExamples bounds Selected.Keys and each set in Selected.Values.
const MaxExamples = 40

// MixedUnitsError means that a selection without a unit matched more than one.
type MixedUnitsError struct {
	First, Second SampleType
}

func (e *MixedUnitsError) Error() string {
	return fmt.Sprintf("both %q and %q match, and cannot be added up", e.First, e.Second)
}

// Select sums the matching samples into the empty profile dst, whose message
// has the dictionary dict. Each sample gets the attributes of its resource and
// profile, beside its own. Select sees the appends that returned before it began.
func (s *Store) Select(ctx context.Context, sel Selection, dict *otlpprofile.Dictionary, dst pprofile.Profile) (Selected, error) {
	sc := newScan(sel, dict, dst)
	for _, c := range s.candidates(sc) {
		damage, err := s.scanFile(ctx, sc, c)
		if err != nil {
			return Selected{}, err
		}
		if damage != nil {
			sc.result.DamagedFiles++
			s.warn(c.segment, damage)
		}
	}
	sc.result.Total, sc.result.Truncated = sc.merger.finish()
	sc.result.Profiles = sc.matched.profiles

	dst.SampleType().SetTypeStrindex(dict.String(sc.sampleType.Name))
	dst.SampleType().SetUnitStrindex(dict.String(sc.sampleType.Unit))
	dst.PeriodType().SetTypeStrindex(dict.String(sc.periodType.Name))
	dst.PeriodType().SetUnitStrindex(dict.String(sc.periodType.Unit))
	dst.SetPeriod(sc.period)
	dst.SetTime(pcommon.Timestamp(sc.matched.start))
	dst.SetDurationNano(uint64(sc.matched.end - sc.matched.start))
	return sc.result, nil
}

func newScan(sel Selection, dict *otlpprofile.Dictionary, dst pprofile.Profile) *scan {
	sc := &scan{
		Selection: sel,
		from:      unixNanos(sel.From),
		to:        unixNanos(sel.To),
		result:    Selected{Keys: map[string]bool{}, Values: map[string]map[string]bool{}},
		merger: merger{
			dict: dict, out: dst.Samples(), seed: rand.Uint64(), limit: sel.MemoryLimit, used: -dict.Size(),
			rows: map[digest]int32{}, labelSets: map[digest]bool{},
		},
		cache: map[digest]int32{},
	}
	sc.decoder = &decoder{seed: sc.merger.seed, out: dict}
	for _, f := range sel.Filters {
		sc.result.Values[f.Key] = map[string]bool{}
	}
	return sc
}

// unixNanos is t.UnixNano for any t, held within what a profile can have.
func unixNanos(t time.Time) int64 {
	switch {
	case t.Before(time.Unix(0, 0)):
		return 0
	case t.After(time.Unix(0, math.MaxInt64)):
		return math.MaxInt64
	}
	return t.UnixNano()
}

// candidate is a segment as far as it went when a query began.
type candidate struct {
	segment   *segment
	committed int64
}

func (s *Store) candidates(sc *scan) []candidate {
	s.mu.Lock()
	defer s.mu.Unlock()
	var out []candidate
	for _, seg := range s.segments {
		t := seg.sampleType
		if t.Name == sc.Type && (sc.Unit == "" || t.Unit == sc.Unit) && seg.profiles > 0 && seg.end >= sc.from && seg.start <= sc.to {
			out = append(out, candidate{seg, seg.committed})
		}
	}
	return out
}

func (s *Store) scanFile(ctx context.Context, sc *scan, c candidate) (damage, err error) {
	f, err := os.Open(s.path(c.segment))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // Retention got there first.
	} else if err != nil {
		return err, nil
	}
	defer f.Close()
	damage, err = sc.segment(ctx, &memberReader{file: f, size: c.committed, readAhead: scanReadAhead}, c.segment.sampleType)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err, nil // One bad sector must not fail every query.
	}
	return damage, err
}
