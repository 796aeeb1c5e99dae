package cumulativemergeprocessor

import (
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// large is a series whose state takes a little under a quarter of 1 MiB.
func large(t *testing.T, service, at int) pprofile.Profiles {
	samples := []string{fmt.Sprint("busy=", 1_000_000+at)}
	for i := range 10_000 {
		samples = append(samples, fmt.Sprint("f", i%100, ";g", i/100, "=1"))
	}
	return from(strconv.Itoa(service), message(t, allocations(at, samples...)))
}

func TestPastTheBudgetTheSeriesThatFitGoOnAndTheRestNeverSpike(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, func(c *Config) { c.MemoryBudgetMiB, c.InitialValue = 1, "keep" })
		round := func(at int, services ...int) values {
			time.Sleep(15 * time.Second)
			got := values{}
			for _, service := range services {
				for _, o := range h.send(large(t, service, at)) {
					got[o.service] = o.values["busy"]
				}
			}
			assert.LessOrEqual(t, h.count("memory_used"), int64(1<<20))
			return got
		}
		round(0, 0, 1, 2, 3, 4, 5, 6, 7)
		for at := 1; at <= 3; at++ {
			assert.Equal(t, values{"0": 1, "1": 1, "2": 1, "3": 1}, round(at, 0, 1, 2, 3, 4, 5, 6, 7))
		}
		assert.EqualValues(t, 4*4, h.count("evictions", "memory"))

		// Two targets end, and others get their room long before max_staleness.
		var last values
		for at := 4; at < 10; at++ {
			last = round(at, 2, 3, 4, 5)
			for _, value := range last {
				assert.EqualValues(t, 1, value)
			}
		}
		assert.Len(t, last, 4)

		// A late copy of what was counted before the eviction must not become the baseline.
		time.Sleep(10 * time.Minute)
		assert.Empty(t, round(1, 0))
		assert.Empty(t, round(20, 0))
		assert.Equal(t, values{"0": 1}, round(21, 0))
	})
}

func TestStaleSeriesExpireEvenIfNothingArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, func(c *Config) { c.InitialValue, c.MaxStaleness = "keep", time.Hour })
		h.delta(allocations(0, "a=1"))
		h.fail(errDown, message(t, allocations(1, "a=2")))
		time.Sleep(59 * time.Minute)
		assert.EqualValues(t, 1, h.count("series"))
		time.Sleep(3 * time.Minute)
		assert.Equal(t, []int64{0, 0, 1, 1}, []int64{h.count("series"), h.count("memory_used"), h.count("evictions", "stale"), h.count("lost_deltas", "evicted")})
		assert.Empty(t, h.delta(allocations(5000, "a=900")))
		assert.Equal(t, values{"a": 1}, h.delta(allocations(5001, "a=901")))
	})
}

func TestASeriesWhoseClockWentBackBeginsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, func(c *Config) { c.MaxStaleness = time.Minute })
		h.delta(allocations(1_000_000, "a=1"))
		var last values
		for i := range 7 {
			time.Sleep(15 * time.Second)
			last = h.delta(allocations(i, "a="+strconv.Itoa(10+i)))
		}
		assert.Equal(t, values{"a": 1}, last)
	})
}

func TestASeriesThatIsHeldBackStaysFreshAndItsLossIsCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, func(c *Config) { c.MaxStaleness = time.Minute })
		at := func(i int) pprofile.Profiles { return message(t, allocations(i, "a="+strconv.Itoa(i+1))) }
		outage := func(from, to int) {
			for i := from; i < to; i++ {
				time.Sleep(15 * time.Second)
				h.fail(errDown, at(i))
			}
		}
		h.send(at(0))
		outage(1, 50)
		assert.Equal(t, values{"a": 51}, total(append(h.send(at(50)), h.send(at(51))...)))
		outage(52, 70)
		assert.Equal(t, values{"a": 8}, h.delta(allocations(70, "a=1")))
		assert.EqualValues(t, 1, h.count("lost_deltas", "reset"))
	})
}
