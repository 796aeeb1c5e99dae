package symbolize

import (
	"cmp"
	"fmt"

	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/objfile/filecache"
	"github.com/otelcol-perf/otelcol-perf/internal/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/symbolize/dwarf"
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
	key := filecache.Key{File: file.ID, Kind: kind}
	o, ok := n.cache.Get(key).(*outcome[T])
	if !ok {
		o = &outcome[T]{}
		reserved := step
		defer func() {
			if _, left := n.cache.Get(key).(reservation); left {
				n.cache.Put(key, reservation(0))
			}
		}()
		o.value, o.bytes, o.err = read(func(bytes int) error {
			if bytes > n.allowance() {
				return fmt.Errorf("%w: its %s needs over %d bytes, half of the cache", objfile.ErrTooLarge, kind, n.allowance())
			} else if bytes > reserved {
				reserved = bytes + step
				n.cache.Put(key, reservation(reserved))
			}
			return nil
		})
		if err := file.Verify(); err != nil {
			o.err = err
		}
		if lasting(o.err) {
			n.cache.Put(key, o)
		}
	}
	n.note(o.err)
	return o.value, o.err
}

// fileIndex lists a file's functions.
type fileIndex struct {
	golang pclntab.Table
	// trees is where Go's inlined calls are, or zero.
	trees  uint64
	native symtab
}

func (n *naming) indexOf(file *objfile.File) *fileIndex {
	x, _ := load(n, file, "symbol table", func(reserve dwarf.Reserve) (*fileIndex, int, error) {
		x := &fileIndex{}
		var goErr, nativeErr error
		if x.golang, goErr = pclntab.Read(file); goErr == nil {
			if goErr = reserve(x.golang.Bytes()); goErr != nil {
				x.golang = pclntab.Table{}
			}
			x.trees, nativeErr = x.golang.FindTrees(file.ELF)
			goErr = cmp.Or(goErr, nativeErr)
		}
		// What remains of a Go program is its C code.
		x.native, nativeErr = readSymtab(file.ELF, x.golang.Covers, func(bytes int) error { return reserve(x.golang.Bytes() + bytes) })
		if !lasting(nativeErr) {
			goErr = nativeErr
		}
		return x, x.golang.Bytes() + x.native.bytes(), cmp.Or(goErr, nativeErr)
	})
	return x
}
