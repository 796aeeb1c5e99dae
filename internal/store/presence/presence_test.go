package presence

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

const minute = int64(time.Minute)

func TestHowLongSnapshotsObserve(t *testing.T) {
	for name, test := range map[string]struct {
		minutes        []int64
		interval, want int64
	}{
		"once":                          {[]int64{7}, 0, assumedInterval},
		"twice at the same moment":      {[]int64{7, 7}, 0, assumedInterval},
		"every two minutes":             {[]int64{0, 2, 4, 6, 8, 10, 12}, 0, 14 * minute},
		"gone for three minutes":        {[]int64{0, 1, 2, 6, 7, 8}, 0, 6 * minute},
		"every ten minutes, one missed": {[]int64{0, 10, 30, 40}, 0, 40 * minute},
		"one is late":                   {[]int64{0, 10, 24, 30, 40}, 10 * minute, 50 * minute},
		"the interval is stated":        {[]int64{0, 4}, minute, 2 * minute},
		"the interval changes":          {[]int64{0, 1, 2, 3, 4, 5, 6, 7, 8, 13, 18, 23, 28, 33, 38, 43, 48}, 0, 53 * minute},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			var s Source
			for _, at := range rapid.Permutation(test.minutes).Draw(t, "order") {
				s.AddSnapshot(at*minute, test.interval)
			}
			s.Settle()
			require.Equal(t, time.Duration(test.want), time.Duration(s.Spans.Length()))
		}))
	}
}

func TestProfilesObserveWhatTheyCover(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Source
		covered := map[int64]bool{}
		for range rapid.IntRange(0, 100).Draw(t, "profiles") {
			start, length := rapid.Int64Range(0, 400).Draw(t, "start"), rapid.Int64Range(1, 5).Draw(t, "length")
			s.AddProfile(start*minute, (start+length)*minute)
			for i := range length {
				covered[start+i] = true
			}
		}
		s.Settle()
		require.Equal(t, int64(len(covered))*minute, s.Spans.Length())
	})
}

func TestJitterBetweenProfilesIsNoGapAndTakesNoMemory(t *testing.T) {
	var s Source
	for i := range int64(10_000) {
		s.AddProfile(i*minute+int64(time.Millisecond), (i+1)*minute)
	}
	assert.Equal(t, spanSize, s.Size())
}

func TestTheEndOfTimeDoesNotOverflow(t *testing.T) {
	var s Source
	s.AddSnapshot(0, 0)
	s.AddSnapshot(math.MaxInt64, 0)
	s.Settle()
	Weigh([]*Source{&s}, 0, math.MaxInt64)
	assert.Equal(t, 2*maxInterval, s.Spans.Length())
	assert.InDelta(t, 1, s.Weight, 0)
}
