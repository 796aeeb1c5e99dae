package fetch

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type harness struct {
	sync.Mutex
	*Backlog
	// hang blocks the reads of negative numbers until the test ends, and hanging is told of each.
	hang, hanging chan struct{}
	reads         atomic.Int64
	discarded     chan int
}

func newHarness(t *testing.T, bytes int) *harness {
	h := &harness{hang: make(chan struct{}), hanging: make(chan struct{}, 1000), discarded: make(chan int, 1000)}
	h.Backlog = NewBacklog(Options{Lock: &h.Mutex, Bytes: bytes, Guard: &guard.Guard{}, Charge: func(time.Duration) {}})
	t.Cleanup(func() {
		h.release()
		h.Wait()
	})
	return h
}

func (h *harness) release() {
	select {
	case <-h.hang:
	default:
		close(h.hang)
	}
}

// sum is a job that reads the squares of some numbers, one after another.
type sum struct {
	*harness
	numbers []int
	timeout time.Duration
	done    chan struct{}

	total int
	err   error
}

func (s *sum) Try(f *Fetcher) {
	s.total, s.err = 0, nil
	for _, n := range s.numbers {
		square, err := Get(f, Read[int]{Key: n, Resource: guard.Resource{Item: uint64(n)}, Timeout: s.timeout, Do: func() (int, error) {
			s.reads.Add(1)
			if n < 0 {
				s.hanging <- struct{}{}
				<-s.hang
			}
			return n * n, nil
		}})
		if f.Pending() {
			return
		}
		s.total, s.err = s.total+square, errors.Join(s.err, err)
	}
	close(s.done)
}

func (h *harness) add(tenant uint64, bytes int, numbers ...int) *sum {
	s := &sum{harness: h, numbers: numbers, timeout: time.Hour, done: make(chan struct{})}
	h.run(tenant, s, bytes)
	return s
}

func (h *harness) run(tenant uint64, job Job, bytes int) {
	h.Lock()
	defer h.Unlock()
	h.Add(tenant, job, bytes)
	h.Start()
}

func (s *sum) isDone() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func TestAJobIsRunAgainUntilItHasAllItsReadsAndEachIsMadeOnce(t *testing.T) {
	h := newHarness(t, 1<<20)
	s := h.add(1, 0, 1, 2, 3, 2)
	<-s.done
	assert.Equal(t, 18, s.total)
	assert.NoError(t, s.err)
	assert.EqualValues(t, 3, h.reads.Load())
	h.Wait()
	assert.Zero(t, h.Bytes())
}

func TestAHundredTenantsThatHangDelayNoOther(t *testing.T) {
	h := newHarness(t, 1<<20)
	var behind []*sum
	for tenant := range uint64(100) {
		h.add(tenant+1, 0, -1)
		behind = append(behind, h.add(tenant+1, 0, 2))
		<-h.hanging
	}
	sound := h.add(1000, 0, 3)
	<-sound.done
	assert.Equal(t, 9, sound.total)
	assert.False(t, behind[0].isDone())
	h.release()
	for _, s := range behind {
		<-s.done
		assert.Equal(t, 4, s.total)
	}
}

func TestAReadThatTimesOutFailsAndItsTenantGoesOn(t *testing.T) {
	h := newHarness(t, 1<<20)
	stuck := &sum{harness: h, numbers: []int{-1}, timeout: time.Millisecond, done: make(chan struct{})}
	h.run(1, stuck, 0)
	next := h.add(1, 0, 2)
	<-next.done
	assert.ErrorIs(t, stuck.err, guard.ErrStuck)
	assert.Equal(t, 4, next.total)
}

func TestAFullBacklogGivesUpOnTheNewestJobsOfTheTenantThatHoldsTheMost(t *testing.T) {
	const each = 4096 - jobBytes
	h := newHarness(t, 4*4096)
	greedy := []*sum{h.add(1, each, 2, -1)}
	<-h.hanging
	for range 3 {
		greedy = append(greedy, h.add(1, each, 3))
	}
	modest := h.add(2, each, -2)
	<-h.hanging

	assert.Equal(t, []bool{false, false, false, true, false}, []bool{greedy[0].isDone(), greedy[1].isDone(), greedy[2].isDone(), greedy[3].isDone(), modest.isDone()})
	assert.ErrorIs(t, greedy[3].err, ErrGivenUp)

	h.Lock()
	assert.Equal(t, 4*4096, h.Bytes())
	h.GiveUp(func(job Job) bool { return job == greedy[0] })
	h.Unlock()
	assert.Equal(t, 4, greedy[0].total, "it keeps the reads that were made")
	assert.True(t, Passing(greedy[0].err))
}

type jobFunc func(*Fetcher)

func (fn jobFunc) Try(f *Fetcher) { fn(f) }

func (h *harness) open(f *Fetcher, n int) error {
	_, err := Get(f, Read[int]{Key: n, Timeout: time.Hour, Discard: func(n int) { h.discarded <- n }, Do: func() (int, error) {
		if n < 0 {
			h.hanging <- struct{}{}
			<-h.hang
		}
		return n, nil
	}})
	return err
}

func TestOnlyWhatNobodyTakesIsDiscarded(t *testing.T) {
	h := newHarness(t, 1<<20)
	h.run(1, jobFunc(func(f *Fetcher) { _ = h.open(f, 1) }), 0)
	asked := false
	h.run(1, jobFunc(func(f *Fetcher) {
		if !asked {
			asked = errors.Is(h.open(f, 2), ErrPending)
		}
	}), 0)
	assert.Equal(t, 2, <-h.discarded, "the job no longer wanted it")

	h.run(1, jobFunc(func(f *Fetcher) { _ = h.open(f, -3) }), 0)
	<-h.hanging
	h.Lock()
	h.GiveUp(func(Job) bool { return true })
	h.Unlock()
	h.release()
	assert.Equal(t, -3, <-h.discarded, "the job was given up on")
	h.Wait()
	assert.Empty(t, h.discarded)
}

func TestAJobThatAsksForEverIsGivenUpOn(t *testing.T) {
	h := newHarness(t, 1<<20)
	var rounds int
	var err error
	h.run(1, jobFunc(func(f *Fetcher) {
		rounds++
		_, err = Get(f, Read[int]{Key: rounds, Timeout: time.Hour, Do: func() (int, error) { return 0, nil }})
	}), 0)
	h.Wait()
	require.ErrorIs(t, err, ErrGivenUp)
	assert.Equal(t, maxRounds+1, rounds)
}
