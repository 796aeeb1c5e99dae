package symbolize

import (
	"cmp"
	"fmt"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
)

// outcome is what came of reading something. A lasting failure is cached too,
// or each interval would repeat it.
type outcome[T any] struct {
	value T
	bytes int
	err   error
}

func (o *outcome[T]) Bytes() int {
	const overhead = 512
	return overhead + o.bytes
}

// reservation stands in the cache for what is being built.
type reservation int

func (r reservation) Bytes() int { return int(r) }

// load returns one kind of knowledge about a file, which read finds out unless it is cached.
func load[T any](n *naming, file *objfile.File, kind string, read func(dwarf.Reserve) (T, int, error)) (T, error) {
	const step = 64 << 10
	key := cache.Key{Part: cache.Symbols, File: file.ID, Kind: kind}
	o, ok := n.cache.Get(0, key).(*outcome[T])
	if !ok {
		o = &outcome[T]{}
		reserved := step
		defer func() {
			if _, left := n.cache.Get(0, key).(reservation); left {
				n.cache.Put(0, key, reservation(0))
			}
		}()
		o.value, o.bytes, o.err = read(func(bytes int) error {
			if bytes > n.allowance() {
				return fmt.Errorf("%w: its %s needs over %d bytes, half of the cache", objfile.ErrTooLarge, kind, n.allowance())
			} else if bytes > reserved {
				reserved = bytes + step
				n.cache.Put(0, key, reservation(reserved))
			}
			return nil
		})
		if err := file.Verify(); err != nil {
			o.err = err
		}
		if lasting(o.err) {
			n.cache.Put(0, key, o)
		}
	}
	n.note(o.err)
	return o.value, o.err
}

// goIndex lists a file's Go functions.
type goIndex struct {
	table pclntab.Table
	// trees is where inlined calls are, or zero.
	trees uint64
}

func (n *naming) goIndexOf(file *objfile.File) *goIndex {
	x, _ := load(n, file, "Go table", func(reserve dwarf.Reserve) (*goIndex, int, error) {
		table, err := pclntab.Read(file)
		if err = cmp.Or(err, reserve(table.Bytes())); err != nil {
			return &goIndex{}, 0, err
		}
		trees, err := table.FindTrees(file.ELF)
		return &goIndex{table, trees}, table.Bytes(), err
	})
	return x
}

// symtabOf leaves out what covered, which may be nil, is true for.
func (n *naming) symtabOf(file *objfile.File, kind string, covered func(address uint64) bool) symbolTable {
	t, _ := load(n, file, kind, func(reserve dwarf.Reserve) (*symtab, int, error) {
		t, err := readSymtab(file.ELF, covered, reserve)
		return &t, t.bytes(), err
	})
	return symbolTable{t, file.ELF}
}
