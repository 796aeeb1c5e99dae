package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestLongReadsKeepToTheirShare(t *testing.T) {
	const seconds = 10000
	shareRead := func(l LongReads, cost time.Duration) (read float64) {
		for second := range uint64(seconds) {
			if !l.Exhausted(second * uint64(time.Second)) {
				l.Spent(cost)
				read++
			}
		}
		return read / seconds
	}
	assert.InDelta(t, 0.1, shareRead(LongReads{Cores: 0.1}, shortRead+100*time.Millisecond), 0.005, "a stream of long lists")
	assert.InDelta(t, 1, shareRead(LongReads{Cores: 0.1}, shortRead+9*time.Millisecond), 0, "within the share")
	assert.InDelta(t, 1, shareRead(LongReads{Cores: 1e-9}, shortRead), 0, "short lists")
	assert.InDelta(t, 1, shareRead(LongReads{}, time.Second), 0, "no budget")
}
