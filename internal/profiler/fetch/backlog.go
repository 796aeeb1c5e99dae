package fetch

import (
	"slices"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// maxRounds is how often one job may go back to wait. The deepest stack needs a read for each frame, and a few for each file.
	maxRounds = 1024
	// jobBytes is a job with its results, besides what it says that it holds.
	jobBytes = 1024
	// discardTimeout bounds the release of a result that nobody took.
	discardTimeout = time.Second
)

// Job is work that needs reads.
type Job interface {
	// Try is called under the Backlog's lock, until it leaves no read pending.
	Try(*Fetcher)
}

// Options configure a Backlog.
type Options struct {
	// Lock guards the Backlog and all that its jobs use. It is held in every call of the Backlog but Wait.
	Lock sync.Locker
	// Bytes is the most that the jobs may hold.
	Bytes int
	// Guard bounds the reads.
	Guard *guard.Guard
	// Charge is given the CPU time of the Backlog's goroutines.
	Charge func(time.Duration)
}

// Backlog holds the jobs that wait for reads, in a queue for each tenant. A queue has a goroutine while it has jobs.
// No job is lost: one that has to go, for room or for time, is tried a last time with the reads that it has.
type Backlog struct {
	options Options
	queues  map[uint64]*queue
	bytes   int
	// unstarted has the queues that have no goroutine yet.
	unstarted []*queue
	workers   sync.WaitGroup
}

type queue struct {
	tenant  uint64
	entries []*entry
	bytes   int
}

type entry struct {
	job     Job
	bytes   int
	rounds  int
	fetcher Fetcher
	// requests are those of its last try that have yet to be made.
	requests []request
	done     bool
}

// NewBacklog returns an empty Backlog.
func NewBacklog(options Options) *Backlog {
	return &Backlog{options: options, queues: map[uint64]*queue{}}
}

// Add queues a job that holds so many bytes. To make room it gives up on the newest jobs of the tenant that holds the most.
func (b *Backlog) Add(tenant uint64, job Job, bytes int) {
	q := b.queues[tenant]
	if q == nil {
		q = &queue{tenant: tenant}
		b.queues[tenant] = q
		b.unstarted = append(b.unstarted, q)
	}
	e := &entry{job: job, bytes: bytes + jobBytes, fetcher: Fetcher{tenant: tenant}}
	q.entries = append(q.entries, e)
	q.bytes += e.bytes
	b.bytes += e.bytes
	for b.bytes > b.options.Bytes {
		largest := q
		for _, other := range b.queues {
			if other.bytes > largest.bytes {
				largest = other
			}
		}
		b.giveUp(largest, len(largest.entries)-1)
	}
}

// Start sets to work on the jobs that have been added. Call it just before releasing the lock, which the goroutines need.
func (b *Backlog) Start() {
	for _, q := range b.unstarted {
		b.workers.Add(1)
		go b.serve(q)
	}
	clear(b.unstarted)
	b.unstarted = b.unstarted[:0]
}

// GiveUp finishes some jobs with the reads that they have.
func (b *Backlog) GiveUp(which func(Job) bool) {
	for _, q := range b.queues {
		for i := 0; i < len(q.entries); {
			if which(q.entries[i].job) {
				b.giveUp(q, i)
			} else {
				i++
			}
		}
	}
}

// Bytes is what the jobs hold.
func (b *Backlog) Bytes() int { return b.bytes }

// Wait returns once the goroutines have ended. Call it without the lock, and add no more jobs.
func (b *Backlog) Wait() { b.workers.Wait() }

func (b *Backlog) giveUp(q *queue, i int) {
	e := q.entries[i]
	e.fetcher.GiveUp()
	e.job.Try(&e.fetcher)
	b.finish(q, i)
}

func (b *Backlog) finish(q *queue, i int) {
	e := q.entries[i]
	e.done = true
	q.entries = slices.Delete(q.entries, i, i+1)
	q.bytes -= e.bytes
	b.bytes -= e.bytes
	b.discard(e.fetcher.results)
}

// discard releases the results that were not taken. That can block too.
func (b *Backlog) discard(results []result) {
	for _, r := range results {
		if r.discard != nil {
			b.workers.Go(func() {
				// If the guard refuses, the garbage collector is left to close a file.
				_, _ = guard.Call(b.options.Guard, r.resource, discardTimeout, func() (struct{}, error) { r.discard(); return struct{}{}, nil }, nil)
			})
		}
	}
}
