package cumulativemergeprocessor

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

func TestAServiceThatFillsTheBudgetMakesRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := start(t, func(c *Config) { c.MemoryBudgetMiB = 1 })
		for at := range 5 {
			time.Sleep(15 * time.Second)
			greedy := 0
			for replica := range 8 {
				pd := from("greedy", large(t, 0, at))
				pd.ResourceProfiles().At(0).Resource().Attributes().PutInt("replica", int64(replica))
				greedy += len(h.send(pd))
			}
			modest := h.send(large(t, 1, at))
			if at > 0 {
				assert.Equal(t, []int{3, 1}, []int{greedy, len(modest)})
			}
			assert.LessOrEqual(t, h.count("memory_used"), int64(1<<20))
		}
		faults := slices.DeleteFunc(status.Current().Faults, func(f status.Fault) bool { return f.Reason != "memory" })
		require.Len(t, faults, 1)
		assert.Equal(t, map[string]string{"service.name": "greedy"}, faults[0].Labels)
	})
}

func TestAnotherSenderCannotCancelAnOwedDelta(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=1"))
	failed := message(t, allocations(1, "a=3"))
	h.fail(errDown, failed)
	forged := from("other", message(t, allocations(1, "b=1"), otlpprofile.KeyTemporality, otlpprofile.Delta))
	only := func(pd pprofile.Profiles) pprofile.Profile {
		return pd.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles().At(0)
	}
	require.False(t, only(failed).ProfileID().IsEmpty())
	only(forged).SetProfileID(only(failed).ProfileID())
	h.send(forged)
	assert.Equal(t, values{"a": 3}, h.delta(allocations(2, "a=4")))
}

func TestAScrapedSeriesOutlastsAChangeOfItsResource(t *testing.T) {
	h := start(t)
	scraped := func(at int, sample, source, cgroup string) []output {
		pd := message(t, allocations(at, sample))
		pd.ResourceProfiles().At(0).Resource().Attributes().PutStr("cgroup.path", cgroup)
		scope := pd.ResourceProfiles().At(0).ScopeProfiles().At(0).Scope()
		scope.SetName(otlpprofile.ScopeScrape)
		scope.Attributes().PutStr(otlpprofile.KeySource, source)
		return h.send(pd)
	}
	scraped(0, "a=1", "first", "")
	assert.Empty(t, scraped(1, "a=100", "second", ""))
	assert.Equal(t, values{"a": 2}, total(scraped(2, "a=3", "first", "/api.service")))
}

func TestAGaugeIsNotConvertedWhateverItsType(t *testing.T) {
	h := start(t)
	for at := range 2 {
		assert.Equal(t, values{"a": 6}, total(h.send(message(t, allocations(at, "a=6"), otlpprofile.KeyTemporality, otlpprofile.Gauge))))
	}
}
