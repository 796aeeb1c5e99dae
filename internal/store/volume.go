package store

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	// A producer is heavy once it sends, before compression, this part of MaxSize within an hour, and at least minHeavyVolume.
	heavyDivisor   = 64
	minHeavyVolume = 32 << 20
	// maxVolumes bounds the producers that are followed in an hour.
	maxVolumes = 8192
)

// volumes finds the heavy producers. Each gets files of its own, so that retention
// can delete its history before the others', and their queries can pass over it.
type volumes struct {
	limit         int64
	hourBegan     time.Time
	current, last map[producer]int64
}

func (v *volumes) isHeavy(p producer) bool { return max(v.current[p], v.last[p]) > v.limit }

// add counts a message. The perf receiver's profiles are bounded by its own rate, and so are never heavy.
func (v *volumes) add(profiles []incoming, t otlpprofile.Tables, attributeSizes []int64, now time.Time) {
	if v.current == nil || now.Sub(v.hourBegan) >= time.Hour {
		v.hourBegan, v.last, v.current = now, v.current, map[producer]int64{}
	}
	for _, in := range profiles {
		if _, followed := v.current[in.producer]; in.producer.sampled || !followed && len(v.current) == maxVolumes {
			continue
		}
		// The names come again in every message, and are mostly written once.
		const perProfile, perSample, perFrame = 64, 16, 2
		size := int64(perProfile)
		for _, s := range in.profile.Samples().All() {
			size += perSample + perFrame*int64(t.Stack(s.StackIndex()).Len())
			for _, i := range s.AttributeIndices().All() {
				size += attributeSizes[i]
			}
		}
		v.current[in.producer] += size
	}
}

// addText counts the names that a producer's message has added to a dictionary.
func (v *volumes) addText(p producer, size int) {
	if _, followed := v.current[p]; followed {
		v.current[p] += int64(size)
	}
}
