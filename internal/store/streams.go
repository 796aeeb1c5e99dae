package store

import (
	"cmp"
	"fmt"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	// maxSampleTypes bounds the shared files that are open for writing, and maxOwnTypes one producer's part in them.
	maxSampleTypes = 128
	maxOwnTypes    = 32
	// maxTypeLength bounds a sample type's name and unit together.
	maxTypeLength = 1024
	// maxOwnStreams bounds the open files that belong to one producer each.
	maxOwnStreams = 128
)

// streamKey says which profiles go in one file.
type streamKey struct {
	sampleType SampleType
	// owner is the producer that has the file to itself, if isOwned.
	owner   producer
	isOwned bool
}

// stream is the writing side of one sequence of files.
type stream struct {
	streamKey
	// recent is shared by the streams of a sample type.
	recent *recent
	writer *writer // nil between segments
	used   time.Time
	// opener is the producer that first needed a shared stream.
	opener producer
}

// refuseTypes returns why each producer that passes a limit on sample types is refused.
// It runs before any stream is made, so that such a one takes no other's place.
func (s *Store) refuseTypes(profiles []incoming, tables otlpprofile.Tables) map[producer]error {
	refused, added := map[producer]error{}, map[producer]map[SampleType]bool{}
	var opened map[producer]int
	for _, in := range profiles {
		t := typeOf(in.profile, tables)
		if s.streams[streamKey{sampleType: t}] != nil || refused[in.producer] != nil {
			continue
		}
		if opened == nil {
			opened = s.typesByOpener()
		}
		if added[in.producer] == nil {
			added[in.producer] = map[SampleType]bool{}
		}
		added[in.producer][t] = true
		switch {
		case len(t.Name)+len(t.Unit) > maxTypeLength:
			refused[in.producer] = fmt.Errorf("%w: sample type %.40q is longer than %d bytes", ErrRefused, t, maxTypeLength)
		case opened[in.producer]+len(added[in.producer]) > maxOwnTypes:
			refused[in.producer] = fmt.Errorf("%w: sample type %.100q is one more than the %d that one service can bring within an hour", ErrRefused, t, maxOwnTypes)
		default:
			continue
		}
		s.blame(attributesOf(in.resource), faultRefused, refused[in.producer].Error())
	}
	return refused
}

func (s *Store) typesByOpener() map[producer]int {
	counts := map[producer]int{}
	for _, st := range s.streams {
		if !st.isOwned {
			counts[st.opener]++
		}
	}
	return counts
}

// stream returns where a producer's profiles of a type go. It closes none of the types inMessage.
func (s *Store) stream(t SampleType, from producer, inMessage map[SampleType]bool, now time.Time) (*stream, error) {
	key := streamKey{sampleType: t}
	shared := s.streams[key]
	if shared == nil {
		if err := s.makeRoomForType(inMessage); err != nil {
			return nil, err
		}
		shared = &stream{streamKey: key, recent: new(s.loadRecent(t)), opener: from}
		s.streams[key] = shared
	}
	shared.used = now
	if !s.volumes.isHeavy(from) {
		return shared, nil
	}
	key.owner, key.isOwned = from, true
	if s.streams[key] == nil {
		if len(s.streams)-s.sharedStreams() >= maxOwnStreams {
			return shared, nil
		}
		s.streams[key] = &stream{streamKey: key, recent: shared.recent}
	}
	s.streams[key].used = now
	return s.streams[key], nil
}

func (s *Store) sharedStreams() (n int) {
	for _, st := range s.streams {
		if !st.isOwned {
			n++
		}
	}
	return n
}

// makeRoomForType closes the least recently used type of the producer that has opened the most.
// That loses nothing: its next profile begins a new file. So no set of producers can shut another out.
func (s *Store) makeRoomForType(inMessage map[SampleType]bool) error {
	if s.sharedStreams() < maxSampleTypes {
		return nil
	}
	opened := s.typesByOpener()
	var victim *stream
	for _, st := range s.streams {
		if st.isOwned || inMessage[st.sampleType] {
			continue
		}
		if victim == nil || cmp.Or(cmp.Compare(opened[st.opener], opened[victim.opener]), victim.used.Compare(st.used)) > 0 {
			victim = st
		}
	}
	if victim == nil {
		return fmt.Errorf("%w: it has more than %d sample types; send smaller messages", ErrRefused, maxSampleTypes)
	}
	for key, st := range s.streams {
		if st.sampleType == victim.sampleType {
			if err := s.finish(st); err != nil {
				return err
			}
			delete(s.streams, key)
		}
	}
	return nil
}
