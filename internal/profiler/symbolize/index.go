package symbolize

import (
	"cmp"
	"fmt"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

// entryOverhead is what an entry of the cache takes besides its value's own arrays.
const entryOverhead = 512

// outcome is what came of reading something. A lasting failure is cached too,
// or each interval would repeat it.
type outcome[T any] struct {
	value T
	bytes int
	err   error
}

func (o *outcome[T]) Bytes() int { return entryOverhead + o.bytes }

// reservation stands in the cache for what is being built.
type reservation int

func (r reservation) Bytes() int { return int(r) }

func keyOf(file *objfile.File, kind string) cache.Key {
	return cache.Key{Part: cache.Symbols, File: file.ID, Kind: kind}
}

// get looks up an entry for every tenant that sampled the file, so that they share its cost.
func (n *naming) get(key cache.Key) cache.Sized { return n.getFor(n.tenants, key) }

func (s *Symbolizer) getFor(tenants []uint64, key cache.Key) (value cache.Sized) {
	for _, tenant := range tenants {
		if value = s.cache.Get(tenant, key); value == nil {
			break
		}
	}
	return value
}

func (n *naming) putIndex(key cache.Key, value cache.Sized) {
	n.cache.PutIndex(n.tenant, key, value)
	n.get(key)
}

// reserving runs read, and accounts in the cache for the memory that it says it holds meanwhile.
func (n *naming) reserving(file *objfile.File, kind string, read func(dwarf.Reserve) error) error {
	const step = 64 << 10
	key := keyOf(file, "reading "+kind)
	key.Owner = n.tenant
	reserved := 0
	defer func() {
		if reserved > 0 {
			n.reserved.Add(-int64(reserved))
			n.cache.Delete(key)
		}
	}()
	calls, clock := 0, guard.ThreadTime()
	return read(func(bytes int) error {
		calls++
		if calls%4 == 0 {
			now := guard.ThreadTime()
			n.worked.Add(int64(now - clock))
			clock = now
		}
		if bytes > n.allowance() {
			return fmt.Errorf("%w: its %s needs over %d bytes", ErrCacheTooSmall, kind, n.allowance())
		}
		if bytes <= reserved+step {
			return nil
		}
		if bytes > minAllowance && int(n.reserved.Load())-reserved+bytes > 2*n.allowance() {
			return errNoRoom
		}
		n.reserved.Add(int64(bytes - reserved))
		reserved = bytes
		n.cache.PutIndex(n.tenant, key, reservation(reserved))
		return nil
	})
}

// spend runs work whose cost no lower rate of sampling would save, unless the tenant has used up its part of an allowance.
func (n *naming) spend(allowance *budget.Allowance, work func() error) (err error) {
	if allowance.Exhausted(n.tenant) {
		return errNoTime
	}
	cost := guard.CPUTime(func() { err = work() })
	allowance.Spend(n.tenant, cost)
	n.borrowed += cost
	return err
}

// reader returns one kind of knowledge about a file, and the bytes that it holds.
type reader[T any] func(dwarf.Reserve) (T, int, error)

// readWithin runs a reader within the limits of memory, and of an allowance unless that is nil.
func readWithin[T any](n *naming, allowance *budget.Allowance, file *objfile.File, kind string, read reader[T]) *outcome[T] {
	o := &outcome[T]{}
	work := func() error {
		return n.reserving(file, kind, func(reserve dwarf.Reserve) (err error) {
			o.value, o.bytes, err = read(reserve)
			return err
		})
	}
	if allowance == nil {
		o.err = work()
	} else {
		o.err = n.spend(allowance, work)
	}
	o.err = cmp.Or(file.Verify(), o.err)
	return o
}

// load returns one kind of knowledge about a file, which read finds out unless it is cached.
func load[T any](n *naming, allowance *budget.Allowance, file *objfile.File, kind string, read reader[T]) (T, error) {
	key := keyOf(file, kind)
	o, ok := n.get(key).(*outcome[T])
	if !ok {
		defer n.takeTurn(key)()
		o, ok = n.get(key).(*outcome[T])
	}
	if !ok {
		o = readWithin(n, allowance, file, kind, read)
		if lasting(o.err) {
			n.putIndex(key, o)
		}
	}
	return o.value, o.err
}

// takeTurn waits for another call that is reading the same thing, and returns
// a function that ends this turn. The wait is brief, since the other's mount may hang.
func (s *Symbolizer) takeTurn(key cache.Key) (end func()) {
	done := make(chan struct{})
	if other, busy := s.loading.LoadOrStore(key, done); busy {
		select {
		case <-other.(chan struct{}):
		case <-time.After(detailTime):
		}
		return func() {}
	}
	return func() {
		s.loading.Delete(key)
		close(done)
	}
}

// goIndex lists a file's Go functions.
type goIndex struct {
	table pclntab.Table
	// trees is where inlined calls are, or zero.
	trees uint64
}

// goIndexOf has no allowance, since nothing in a file can be named without it, and it takes a byte for 16 functions.
func (n *naming) goIndexOf(file *objfile.File) goIndex {
	x, err := load(n, nil, file, "Go table", func(reserve dwarf.Reserve) (goIndex, int, error) {
		table, err := pclntab.Read(file)
		if err = cmp.Or(err, reserve(table.Bytes())); err != nil {
			return goIndex{}, 0, err
		}
		trees, err := table.FindTrees(file.ELF)
		return goIndex{table, trees}, table.Bytes(), err
	})
	n.note(err)
	return x
}
