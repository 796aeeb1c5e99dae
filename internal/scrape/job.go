package scrape

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// exportTimeout bounds one message's wait for a turn, and its stay with the next consumer.
const exportTimeout = 30 * time.Second

// job scrapes one profile of one target, one scrape after another.
type job struct {
	pool    *Pool
	target  *Target
	profile Profile
	client  http.Client
	url     string
	// window is how long the target is asked to profile for.
	window time.Duration

	lastAnswer time.Time
	// last is guarded by the pool's lock.
	last Result
}

func newJob(pool *Pool, target *Target, profile Profile) *job {
	j := &job{pool: pool, target: target, profile: profile, client: *target.Client}
	j.client.Timeout, j.client.CheckRedirect = 0, stayOnHost
	j.url, j.window = profile.request(target.Endpoint, pool.options.Interval)
	return j
}

// untilTurn spreads jobs over the interval. A job's turns fall at the same
// times whatever other targets there are, and across restarts of the agent.
func (j *job) untilTurn(now time.Time) time.Duration {
	interval := uint64(j.pool.options.Interval)
	phase := xxh3.HashString(j.target.key()+j.url) % interval
	return time.Duration((phase + interval - uint64(now.UnixNano())%interval) % interval)
}

func (j *job) run(ctx context.Context) {
	var finishing sync.WaitGroup
	defer finishing.Wait()
	interval := j.pool.options.Interval
	next := time.Now().Add(j.untilTurn(time.Now()))
	for sleepUntil(ctx, next) {
		began := time.Now()
		a, err := j.fetch(ctx)
		if err != nil && ctx.Err() != nil {
			return
		}
		took := time.Since(began)
		// Decoding and exporting overlap the next window, which so begins at once.
		finishing.Wait()
		finishing.Go(func() {
			if err == nil {
				err = j.export(a)
			}
			j.pool.record(j, Result{Profile: j.profile.Name, Began: began, Took: took, Outcome: outcomeOf(err), Err: err})
		})
		if j.profile.Window && j.window >= interval.Truncate(time.Second) && took >= j.window/2 {
			next = time.Now()
		} else { // Turns that have been missed are not made up for.
			next = next.Add((time.Since(next)/interval + 1) * interval)
		}
	}
}

func sleepUntil(ctx context.Context, t time.Time) bool {
	timer := time.NewTimer(time.Until(t))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// export goes on when scraping stops, so that what has arrived is not lost.
func (j *job) export(a *answer) error {
	ctx, cancel := context.WithTimeout(j.pool.exporting, exportTimeout)
	defer cancel()
	pd, size, err := j.decodeInTurn(ctx, a)
	if err != nil {
		return err
	}
	defer j.pool.memory.messages.Release(size)
	if pd.ProfileCount() == 0 {
		return nil
	}
	if err := j.pool.options.Deliver(ctx, pd); err != nil {
		return fail(ExportFailed, "the next consumer failed: %w", err)
	}
	return nil
}

func (j *job) decodeInTurn(ctx context.Context, a *answer) (pd pprofile.Profiles, size int64, err error) {
	memory := j.pool.memory
	defer memory.bodies.release(a)
	overloaded := fail(Overloaded, "earlier profiles are still being decoded or exported")
	if memory.decoder.Acquire(ctx, 1) != nil {
		return pd, 0, overloaded
	}
	defer memory.decoder.Release(1)
	pd, bytes, err := j.decode(a)
	if err == nil && memory.messages.Acquire(ctx, int64(bytes)) != nil {
		err = overloaded
	}
	return pd, int64(bytes), err
}
