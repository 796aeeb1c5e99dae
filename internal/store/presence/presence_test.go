package presence

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHowLongASeriesExisted(t *testing.T) {
	for name, test := range map[string]struct {
		minutes []int64
		want    time.Duration
	}{
		"measured once":                 {[]int64{7}, time.Minute},
		"twice at the same moment":      {[]int64{7, 7}, time.Minute},
		"every two minutes":             {[]int64{0, 2, 4, 6, 8, 10, 12}, 14 * time.Minute},
		"gone for an hour":              {[]int64{0, 1, 2, 62, 63, 64}, 6 * time.Minute},
		"every ten minutes, one missed": {[]int64{0, 10, 30, 40}, 50 * time.Minute},
		"every ten minutes, then gone":  {[]int64{0, 10, 100, 110}, 40 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			for range 20 {
				var s Series
				for _, i := range random.Perm(len(test.minutes)) {
					s.Add(test.minutes[i] * int64(time.Minute))
				}
				union := Settle([]*Series{&s})
				assert.Equal(t, test.want, time.Duration(s.Spans.Within(0, math.MaxInt64)))
				assert.Equal(t, s.Spans, union)
			}
		})
	}
}

func TestTheEndOfTimeDoesNotOverflow(t *testing.T) {
	var s Series
	s.Add(0)
	s.Add(math.MaxInt64)
	assert.Equal(t, 2*maxPeriod, Settle([]*Series{&s}).Within(0, math.MaxInt64))
}
