//go:build linux && (amd64 || arm64)

package stacks

import (
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// Batch is the samples of one interval.
type Batch struct {
	Table *unwind.Table
	// Dropped is what runtimes have left out of them.
	Dropped map[language.Drop]uint64

	number uint64
	// waiting is how many are in the backlog, and settled is closed when none is any longer.
	waiting int
	settled chan struct{}
}

// NewBatch returns a batch that fills an empty table.
func (u *Unwinder) NewBatch(table *unwind.Table) *Batch {
	u.batches++
	return &Batch{Table: table, Dropped: u.runtimes.Drops(), number: u.batches}
}

// Seal says that a batch gets no more samples. The channel is closed once it has delivered those that it has.
func (b *Batch) Seal() <-chan struct{} {
	b.settled = make(chan struct{})
	if b.waiting == 0 {
		close(b.settled)
	}
	return b.settled
}

func (b *Batch) delivered() {
	b.waiting--
	if b.waiting == 0 && b.settled != nil {
		close(b.settled)
	}
}

// Full reports whether a batch's table can take no more. It first delivers the waiting samples if they could fill it.
func (u *Unwinder) Full(b *Batch) bool {
	if b.waiting > 0 && !b.Table.HasRoom(b.waiting) {
		u.Flush(b)
	}
	return b.Table.Load() >= 1
}

// Flush delivers a batch's waiting samples with what is known now.
func (u *Unwinder) Flush(b *Batch) {
	u.backlog.GiveUp(func(job fetch.Job) bool {
		w, isSample := job.(*waiting)
		return isSample && w.batch == b
	})
}
