package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// Selection says which samples to merge.
type Selection struct {
	// Type is a sample type's name/unit, or only its name if the matches have one unit.
	Type string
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

// Filter matches a sample by its attribute with this key or, if it has none,
// by that of its profile or resource.
type Filter struct {
	Key   string
	Match func(value string) bool
}

// Selected describes the result of Select.
type Selected struct {
	// Profiles is how many had a part in the result.
	Profiles int64
	// Total is the sum of the values, and Truncated the part of it under FoldedFrame.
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
	sc.result.DamagedFiles = s.countUnreadable(sc)
	for _, v := range s.views() {
		if !sc.wants(v.segment.sampleType) {
			continue
		}
		var damage, err error
		if v.profiles > 0 && v.end >= sc.from && v.start <= sc.to {
			if damage, err = s.scanFile(ctx, sc, v); err != nil {
				return Selected{}, err
			}
		}
		if damage != nil {
			s.warn(v.segment, damage)
		}
		if damage != nil || v.segment.damaged && sc.mayLack(v.extent) && !s.isMissing(v.segment) {
			sc.result.DamagedFiles++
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

func (sc *scan) wants(t SampleType) bool { return sc.Type == t.Name || sc.Type == t.String() }

// mayLack reports whether the part of a file that Open could not read may
// belong in the result. All that is known is that it came by the last write.
func (sc *scan) mayLack(e extent) bool { return sc.from <= max(e.end, unixNanos(e.written)) }

// countUnreadable counts the files with no header that, by their names, the result may lack.
func (s *Store) countUnreadable(sc *scan) (n int) {
	s.mu.Lock()
	unreadable := s.unreadable
	s.mu.Unlock()
	name, _, _ := strings.Cut(sc.Type, "/")
	for _, seg := range unreadable {
		named := strings.HasPrefix(seg.name, namePrefix(name)) || strings.HasPrefix(seg.name, namePrefix(sc.Type))
		if named && sc.mayLack(seg.extent) && !s.isMissing(seg) {
			n++
		}
	}
	return n
}

func (s *Store) scanFile(ctx context.Context, sc *scan, v view) (damage, err error) {
	f, err := os.Open(s.path(v.segment))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // Retention got there first.
	} else if err != nil {
		return err, nil
	}
	defer f.Close()
	r := &memberReader{file: f, size: v.committed, readAhead: scanReadAhead}
	// The length and the type in v hold only for the file that had this name then.
	if h, err := readHeader(r); err != nil {
		return err, nil
	} else if h.id != v.segment.id {
		return errors.New("another file has taken its name"), nil
	}
	damage, err = sc.segment(ctx, r, v.segment.sampleType)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err, nil // One bad sector must not fail every query.
	}
	return damage, err
}
