package budget

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTheHeapIsSmallUnlessCollectingIsDear(t *testing.T) {
	var pace heapPace
	now, spent := time.Now(), time.Duration(0)
	collect := func(times int, every, cost time.Duration) (percent int) {
		for range times {
			now, spent = now.Add(every), spent+cost
			percent = pace.percent(now, spent)
		}
		return percent
	}
	assert.Equal(t, tightHeap, collect(1000, 2*time.Second, 10*time.Millisecond), "half a percent of a core")
	assert.Equal(t, tightHeap, collect(10, time.Millisecond, 10*time.Millisecond), "a burst")
	assert.Equal(t, looseHeap, collect(10000, 100*time.Millisecond, 10*time.Millisecond), "a tenth of a core")
	assert.Equal(t, tightHeap, collect(1, time.Minute, 10*time.Millisecond), "however long that lasted")
}
