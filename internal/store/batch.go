package store

import (
	"fmt"
	"iter"
	"math"
	"time"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// batch is the new profiles of one sample type in a message.
type batch struct {
	stream   *stream
	profiles []incoming
	after    extent // of the segment, once they are in it
}

// split groups the profiles that are not duplicates by sample type.
func (s *Store) split(pd pprofile.Profiles, now time.Time) (batches []*batch, result Appended, err error) {
	tables := otlpprofile.Tables{ProfilesDictionary: pd.Dictionary()}
	if err := s.checkTypes(pd, tables); err != nil {
		return nil, result, err
	}
	s.fingerprints.reset(tables)
	defer s.fingerprints.release()
	byType := map[SampleType]*batch{}
	// A sender that batches can put a profile and its retry in one message.
	type sighting struct {
		stream      *stream
		fingerprint uint64
	}
	inMessage := make(map[sighting]bool, pd.ResourceProfiles().Len())
	for in := range allProfiles(pd) {
		t := typeOf(in.profile, tables)
		st := s.stream(t, now)
		in.record.fingerprint = s.fingerprints.of(in)
		key := sighting{st, in.record.fingerprint}
		if key.fingerprint != 0 && (inMessage[key] || st.recent.has(key.fingerprint)) {
			result.Duplicates++
			continue
		}
		inMessage[key] = true
		in.record.start, in.record.duration = timeOf(in.profile, now)
		if byType[t] == nil {
			byType[t] = &batch{stream: st}
			batches = append(batches, byType[t])
		}
		byType[t].profiles = append(byType[t].profiles, in)
		result.Stored++
	}
	return batches, result, nil
}

func allProfiles(pd pprofile.Profiles) iter.Seq[incoming] {
	return func(yield func(incoming) bool) {
		for _, rp := range pd.ResourceProfiles().All() {
			for _, sp := range rp.ScopeProfiles().All() {
				for _, p := range sp.Profiles().All() {
					if !yield(incoming{resource: rp.Resource().Attributes(), scope: sp.Scope(), profile: p}) {
						return
					}
				}
			}
		}
	}
}

func typeOf(p pprofile.Profile, t otlpprofile.Tables) SampleType {
	return SampleType{t.Text(p.SampleType().TypeStrindex()), t.Text(p.SampleType().UnitStrindex())}
}

// checkTypes runs before any stream is made, so that a refused message takes no other's place.
func (s *Store) checkTypes(pd pprofile.Profiles, tables otlpprofile.Tables) error {
	added := map[SampleType]bool{}
	for in := range allProfiles(pd) {
		t := typeOf(in.profile, tables)
		if s.streams[t] != nil {
			continue
		}
		if len(t.Name)+len(t.Unit) > maxTypeLength {
			return fmt.Errorf("%w: sample type %.40q is longer than %d bytes", ErrRefused, t, maxTypeLength)
		}
		if added[t] = true; len(s.streams)+len(added) > maxSampleTypes {
			return fmt.Errorf("%w: sample type %q is one more than the %d that can be in use within an hour", ErrRefused, t, maxSampleTypes)
		}
	}
	return nil
}

func (s *Store) stream(t SampleType, now time.Time) *stream {
	st := s.streams[t]
	if st == nil {
		st = &stream{sampleType: t, recent: s.loadRecent(t)}
		s.streams[t] = st
	}
	st.used = now
	return st
}

// timeOf returns a profile's start and duration. One that has no time is taken to end now.
func timeOf(p pprofile.Profile, now time.Time) (start, duration int64) {
	start, duration = int64(p.Time()), int64(p.DurationNano())
	if start == 0 {
		start = max(0, now.UnixNano()-duration)
	}
	return start, min(duration, math.MaxInt64-start)
}
