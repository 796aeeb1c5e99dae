package store

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

// cores returns the sample of an interval's work on so many cores.
func cores(n float64) storetest.Sample {
	return storetest.Sample{Stack: "main", Value: int64(n * float64(storetest.Interval))}
}

// beforeAndAfterCompaction runs a check on the files as they were written, and again on their roll-ups.
func (s *testStore) beforeAndAfterCompaction(check func(*testStore)) {
	check(s)
	s = s.reopen()
	s.rollups.minSource = 0
	for job := JobRollup; job != JobNone; {
		var err error
		job, err = s.Compact(s.t.Context())
		require.NoError(s.t, err)
	}
	check(s)
}

func TestTimeThatTheAgentDidNotSeeIsAGapAndIdleTimeIsZero(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(slices.Concat(steady("api", 0, 60, cores(0.22)), steady("cron", 0, 30, cores(1)), steady("api", 180, 240, cores(0.22)))...)
	s.beforeAndAfterCompaction(func(s *testStore) {
		lines := s.timelines(over("cpu", 300, 60, "service.name"))
		cron, api := lines.Groups[0], lines.Groups[1]
		assertPoints(t, []float64{0.22e9, none, none, 0.22e9, none}, api.Points)
		assert.InEpsilon(t, 0.22e9, api.Mean, 1e-9)
		assertPoints(t, []float64{0.5e9, none, none, 0, none}, cron.Points)
		assert.InEpsilon(t, 0.25e9, cron.Mean, 1e-9)

		// The other services show that the agent was running, also where a filter leaves them out.
		_, selected := s.query(all("cpu", equals("service.name", "cron")))
		assert.Equal(t, 2*time.Minute, selected.Observed)
		assert.Equal(t, 30*time.Second, selected.Active)

		p, _ := s.query(all("cpu", equals("service.name", "api")))
		assert.Equal(t, 2*time.Minute, time.Duration(p.DurationNanos))

		whole := s.timelines(over("cpu", 240, 240, "service.name")).Groups[1]
		assertPoints(t, []float64{0.22e9}, whole.Points)
		assert.Equal(t, []int{0}, whole.Partial)
	})
}

func TestOneNodeDoesNotObserveForAnother(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	elsewhere := steady("db", 0, 180, cores(1))
	for i := range elsewhere {
		elsewhere[i].Resource = map[string]string{"host.name": "node-2"}
	}
	s.add(slices.Concat(elsewhere, steady("api", 0, 60, cores(0.5)), steady("api", 120, 180, cores(0.5)))...)
	lines := s.timelines(over("cpu", 180, 60, "service.name"))
	assertPoints(t, []float64{0.5e9, none, 0.5e9}, lines.Groups[1].Points)
	assert.InEpsilon(t, 0.5e9, lines.Groups[1].Mean, 1e-9)
	assert.Equal(t, []int{1}, lines.All.Partial)
	assert.Empty(t, lines.Groups[0].Partial)
}

func TestAScrapedTargetObservesOnlyItself(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	profiles := slices.Concat(steady("api", 0, 10, cores(1)), steady("api", 10, 20), steady("db", 0, 30, cores(2)))
	for i := range profiles {
		profiles[i].Type, profiles[i].Scraped = "delay", true
		profiles[i].Attributes = map[string]string{"profile.name": "mutex", "profile.temporality": "delta"}
	}
	s.add(profiles...)
	assertPoints(t, []float64{1e9, 0, none}, s.timelines(over("delay", 30, 10, "service.name")).Groups[1].Points)
}

func TestAMissedScrapeIsAGapWhereverTheRangeEnds(t *testing.T) {
	for _, every := range []time.Duration{0, 15 * time.Second} {
		s := openStore(t, t.TempDir(), Options{})
		profiles := slices.Concat(scraped("api", 0, 120, 686), scraped("api", 300, 600, 686), slices.Delete(scraped("db", 0, 600, 10), 2, 3))
		for i := range profiles {
			profiles[i].Every = every
		}
		s.add(profiles...)
		s.beforeAndAfterCompaction(func(s *testStore) {
			lines := s.timelines(over("inuse_space", 360, 60, "service.name"))
			assertPoints(t, []float64{686, 686, none, none, none, 686}, lines.Groups[0].Points)
			assert.Equal(t, []int{0, 2, 3, 4}, lines.All.Partial)
			assertPoints(t, []float64{10, 10, none, 10}, s.timelines(over("inuse_space", 60, 15, "service.name")).Groups[1].Points)

			for _, ends := range [][2]int{{0, 600}, {100, 310}, {50, 200}, {200, 400}} {
				q := over("inuse_space", ends[1], 5, "service.name")
				q.From = at(ends[0])
				api := s.timelines(q).Groups[0]
				assert.InDelta(t, 686, api.Mean, 1e-6, ends)
				dead := min(ends[1], 300) - max(ends[0], 120)
				assert.Equal(t, time.Duration(ends[1]-ends[0]-dead)*time.Second, api.Observed, ends)
				q.Filters = []Filter{equals("service.name", "api")}
				assert.Equal(t, sums{"api main": 686}, s.fold(q.Selection), ends)
			}
		})
	}
}

func TestWhatTheScraperLeftUnmarkedIsAGaugeOfAnyType(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	for _, p := range scraped("node", 0, 120, 6<<20) {
		p.Type, p.Scraped = "space", true
		s.add(p)
	}
	assert.Equal(t, sums{"node main": 6 << 20}, s.fold(all("space")))
}

func TestASelectionAsOfAMomentNeverChanges(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(numbered(1))
	s.now = s.now.Add(time.Second)
	sel := all("cpu")
	sel.AsOf = s.Now()
	s.add(numbered(0), numbered(2))
	s.beforeAndAfterCompaction(func(s *testStore) {
		assert.Equal(t, sumsOf(1), s.fold(sel))
		assert.Equal(t, sumsOf(0, 1, 2), s.fold(all("cpu")))
	})
}

func TestAGaugeCountsOnceWhileItsTargetsAttributesComeAndGo(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	profiles := scraped("api", 0, 120, 600)
	for i := range profiles {
		profiles[i].Scraped, profiles[i].Every, profiles[i].Source = true, 15*time.Second, "target-1"
	}
	for _, i := range []int{0, 4} { // The perf receiver did not know the workload.
		profiles[i].Resource = map[string]string{"cgroup.path": ""}
	}
	s.add(profiles...)
	s.beforeAndAfterCompaction(func(s *testStore) {
		assert.Equal(t, sums{"api main": 600}, s.fold(all("inuse_space")))
		assert.Equal(t, sums{"api main": 600}, s.fold(all("inuse_space", equals("cgroup.path", "/system.slice/api.service"))))
		for _, groupBy := range []string{"", "cgroup.path"} {
			assertPoints(t, slices.Repeat([]float64{600}, 8), s.timelines(over("inuse_space", 120, 15, groupBy)).All.Points)
		}
	})
}

func TestOneProgramsSDKDoesNotObserveForAnother(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	profiles := slices.Concat(steady("api", 0, 60, cores(1)), steady("db", 0, 240, cores(1)))
	for i := range profiles {
		profiles[i].Resource = map[string]string{"telemetry.sdk.name": "opentelemetry"}
	}
	s.add(profiles...)
	_, selected := s.query(all("cpu", equals("service.name", "api")))
	assert.Equal(t, time.Minute, selected.Observed)
}

func TestAnotherServicesInstantObservesNothingWithOrWithoutARollup(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(one("api", 1, nil), one("db", 1, func(p *storetest.Profile) { p.Start, p.Instant = at(5), true }))
	s.beforeAndAfterCompaction(func(s *testStore) {
		_, selected := s.query(all("cpu", equals("service.name", "api")))
		assert.Equal(t, storetest.Interval, selected.Observed)
	})
}
