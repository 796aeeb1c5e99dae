package fetch

import (
	"runtime"

	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

// chargeEvery is the number of reads after which a goroutine that still has work says what it has cost.
const chargeEvery = 16

// serve works through a queue, and makes its reads itself. If one hangs, another goroutine takes over the queue, and this one ends when it can.
func (b *Backlog) serve(q *queue) {
	guard.GrowStack()
	runtime.LockOSThread() // so that the thread's time is this goroutine's
	defer runtime.UnlockOSThread()
	charged := guard.ThreadTime()
	charge := func() {
		now := guard.ThreadTime()
		b.options.Charge(now - charged)
		charged = now
	}
	defer charge()

	b.options.Lock.Lock()
	for reads := 1; ; reads++ {
		e := b.finishReady(q)
		if e == nil {
			delete(b.queues, q.tenant)
			b.options.Lock.Unlock()
			b.workers.Done()
			return
		}
		next := e.requests[0]
		e.requests = e.requests[1:]
		b.options.Lock.Unlock()
		made, late := b.read(q, e, next)
		if late {
			return
		}
		if reads%chargeEvery == 0 {
			charge()
		}
		b.options.Lock.Lock()
		b.deliver(e, made)
	}
}

// finishReady tries jobs in order, and returns the first that needs a read, or nil.
func (b *Backlog) finishReady(q *queue) *entry {
	for len(q.entries) > 0 {
		e := q.entries[0]
		if len(e.requests) > 0 {
			return e
		}
		e.rounds++
		if e.rounds > maxRounds {
			e.fetcher.GiveUp()
		}
		e.job.Try(&e.fetcher)
		e.requests, e.fetcher.requests = e.fetcher.requests, nil
		if len(e.requests) == 0 {
			b.finish(q, 0)
		}
	}
	return nil
}

// read is called without the lock.
func (b *Backlog) read(q *queue, e *entry, r request) (made result, late bool) {
	made = result{key: r.key, resource: r.resource}
	takeOver := func() {
		b.options.Lock.Lock()
		b.deliver(e, result{key: r.key, err: guard.ErrStuck})
		b.options.Lock.Unlock()
		b.serve(q)
	}
	discard := func() {
		if made.discard != nil {
			made.discard()
		}
	}
	late, err := guard.CallHere(b.options.Guard, r.resource, r.timeout, func() error { return r.do(&made) }, takeOver, discard)
	made.err = err
	return made, late
}

func (b *Backlog) deliver(e *entry, made result) {
	if e.done {
		b.discard([]result{made})
	} else {
		e.fetcher.results = append(e.fetcher.results, made)
	}
}
