package scrape

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// fleet stands for targets, under synctest's clock. Each takes as long as it is asked to, unless it is hasty.
type fleet struct {
	hasty bool

	mu       sync.Mutex
	asked    map[string][]time.Time
	outcomes map[Outcome]int
}

func (f *fleet) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mu.Lock()
	f.asked[r.URL.Host] = append(f.asked[r.URL.Host], time.Now())
	f.mu.Unlock()
	if seconds, _ := strconv.Atoi(r.URL.Query().Get("seconds")); !f.hasty && !sleepUntil(r.Context(), time.Now().Add(time.Duration(seconds)*time.Second)) {
		return nil, r.Context().Err()
	}
	var body bytes.Buffer
	err := (&profile.Profile{SampleType: []*profile.ValueType{{Type: "cpu", Unit: "nanoseconds"}}}).WriteUncompressed(&body)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(&body)}, err
}

func (f *fleet) targets(first, n int, p Profile) (targets []Target) {
	for i := range n {
		targets = append(targets, Target{
			Endpoint: &url.URL{Scheme: "http", Host: fmt.Sprint(first+i, ".test")}, Profiles: []Profile{p}, Client: &http.Client{Transport: f}, Timeout: time.Second,
		})
	}
	return targets
}

// pool gives each export a delay.
func (f *fleet) pool(delay time.Duration) *Pool {
	f.asked, f.outcomes = map[string][]time.Time{}, map[Outcome]int{}
	return NewPool(Options{
		Interval: 15 * time.Second, MaxBytes: 1 << 20,
		Deliver: func(ctx context.Context, _ pprofile.Profiles) error {
			sleepUntil(ctx, time.Now().Add(delay))
			return ctx.Err()
		},
		Report: func(_ *Target, result, _ Result) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.outcomes[result.Outcome]++
		},
	})
}

func assertEvery(t *testing.T, period time.Duration, times []time.Time) {
	require.Greater(t, len(times), 2)
	for i := 1; i < len(times); i++ {
		assert.Equal(t, period, times[i].Sub(times[i-1]))
	}
}

func TestScrapesAreSpreadOverTheInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := &fleet{}, time.Now()
		p := f.pool(0)
		p.Sync(f.targets(0, 1500, Profile{Path: "/heap"}))
		time.Sleep(time.Minute)
		p.Stop(t.Context())
		var perSecond [15]int
		for _, times := range f.asked {
			perSecond[times[0].Sub(began)/time.Second]++
			assertEvery(t, 15*time.Second, times)
		}
		for _, n := range perSecond {
			assert.InDelta(t, 100, n, 35)
		}
	})
}

func TestWindowsFollowEachOtherWhileTheLastIsExported(t *testing.T) {
	for _, hasty := range []bool{false, true} { // A target that answers at once is not asked in a loop.
		synctest.Test(t, func(t *testing.T) {
			f := &fleet{hasty: hasty}
			p := f.pool(10 * time.Second)
			p.Sync(f.targets(0, 1, Profile{Path: "/profile", Window: true}))
			time.Sleep(2 * time.Minute)
			p.Stop(t.Context())
			assertEvery(t, 15*time.Second, f.asked["0.test"])
			assert.Len(t, f.outcomes, 1)
			assert.Positive(t, f.outcomes[OK])
		})
	}
}

func TestAMessageSaysHowFarApartScrapesReallyAre(t *testing.T) {
	for _, p := range []Profile{
		{Path: "/heap"}, {Path: "/profile", Window: true}, {Path: "/profile?seconds=5", Window: true},
		{Path: "/profile?seconds=40", Window: true}, {Path: "/heap?seconds=15"}, {Path: "/heap?seconds=40"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := &fleet{}
			pool := f.pool(0)
			var said time.Duration
			pool.options.Deliver = func(_ context.Context, pd pprofile.Profiles) error {
				scope := pd.ResourceProfiles().At(0).ScopeProfiles().At(0).Scope()
				assert.Equal(t, otlpprofile.ScopeScrape, scope.Name())
				interval, _ := scope.Attributes().Get(otlpprofile.KeyInterval)
				said = time.Duration(interval.Int())
				return nil
			}
			pool.Sync(f.targets(0, 1, p))
			time.Sleep(4 * time.Minute)
			pool.Stop(t.Context())
			assertEvery(t, said, f.asked["0.test"])
		})
	}
}

func TestSyncDisturbsOnlyTheTargetsThatChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, cpu := &fleet{}, Profile{Path: "/profile", Window: true}
		p := f.pool(0)
		p.Sync(f.targets(0, 2, cpu))
		time.Sleep(time.Minute)
		changed := time.Now()
		p.Sync(f.targets(1, 2, cpu))
		time.Sleep(time.Minute)
		status := p.Status()
		p.Stop(t.Context())
		assert.True(t, f.asked["0.test"][len(f.asked["0.test"])-1].Before(changed))
		assert.Len(t, f.asked["1.test"], 8)
		assertEvery(t, 15*time.Second, f.asked["1.test"])
		assertEvery(t, 15*time.Second, f.asked["2.test"])
		require.Len(t, status, 2)
		assert.True(t, status[0].Up() && status[1].Up())
	})
}

func TestAConsumerThatHangsIsCountedAndGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{}
		p := f.pool(time.Hour)
		p.Sync(f.targets(0, 3, Profile{Path: "/heap"}))
		time.Sleep(5 * time.Minute)
		assert.True(t, p.Status()[0].Up())
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		stopping := time.Now()
		p.Stop(ctx)
		assert.Equal(t, time.Second, time.Since(stopping))
		assert.Equal(t, len(f.asked["0.test"])+len(f.asked["1.test"])+len(f.asked["2.test"]), f.outcomes[ExportFailed]+f.outcomes[Overloaded])
	})
}
