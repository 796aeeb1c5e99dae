package symbolize

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/demangle"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// Past detailTime, a file's remaining addresses get only their symbols' names,
	// and past namingTime none. A later interval takes them up again.
	detailTime = time.Second
	namingTime = 10 * time.Second
	// minAllowance is what symbols and names may take however small the cache is.
	minAllowance = 1 << 20
)

var errInnerCalls = fmt.Errorf("%w: over %d calls are inlined at one address", objfile.ErrTooLarge, MaxLines)

// naming is the reading of one file's new addresses.
type naming struct {
	*Symbolizer
	file, debug *objfile.File
	known       *memo

	// err is the first trouble, and passing is set by any that reading again might not have.
	err     error
	passing bool

	golang    *goIndex
	buffered  *objfile.ELF
	source    *pclntab.Source
	native    nativeNames
	functions map[functionKey]*Function
	bytes     int
}

func (n *naming) note(err error) {
	n.err, n.passing = cmp.Or(n.err, err), n.passing || !lasting(err)
}

// allowance is the most memory for any one thing that is read from a file.
func (s *Symbolizer) allowance() int { return max(s.cache.Limit()/2, minAllowance) }

func (n *naming) name(key cache.Key, addresses []uint64) ([]Symbol, error) {
	start := time.Now()
	n.functions = map[functionKey]*Function{}
	n.golang, n.buffered = n.goIndexOf(n.file), n.file.Buffered()
	symbols, whole := make([]Symbol, len(addresses)), 0
	var putOff error
	for i, address := range addresses {
		spent := time.Since(start)
		if n.bytes > n.allowance() {
			putOff = fmt.Errorf("%w: the new names of one interval are over %d bytes", objfile.ErrTooLarge, n.allowance())
			break
		} else if spent > namingTime {
			putOff = guard.ErrStuck
			break
		}
		// The first is always done in full, so that each interval gets further.
		detailed := i == 0 || spent < detailTime
		if n.golang.table.Covers(address) {
			symbols[i] = Symbol{Lines: n.goLines(address), Go: true}
		} else if symbols[i].Lines = n.nativeLines(address, detailed); !detailed {
			putOff = fmt.Errorf("some lines are put off: %w", guard.ErrStuck)
		}
		if n.bytes += addressBytes + lineBytes*cap(symbols[i].Lines); putOff == nil {
			whole++
		}
	}
	// Checked last, so that it covers all that was read.
	if err := verify(n.file, n.debug); err != nil {
		return nil, err
	}
	if !n.passing {
		n.known.add(addresses[:whole], symbols, n.functions, n.bytes, n.err)
		if n.known.Bytes() > n.allowance() {
			n.known = newMemo() // and what is still being sampled comes back
		}
		n.cache.Put(0, key, n.known)
	}
	return symbols, cmp.Or(putOff, n.err)
}

// verify checks that files, which may be nil, and their supplements have not been written to.
func verify(files ...*objfile.File) error {
	for _, f := range files {
		for ; f != nil; f = f.Supplement {
			if err := f.Verify(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *naming) line(name, file string, number, startLine uint32) Line {
	key := functionKey{name, file}
	f := cmp.Or(n.functions[key], n.known.function(key))
	if f == nil {
		f = &Function{Name: name, File: file, StartLine: startLine}
		if readable, ok := demangle.Readable(name); ok {
			f.Name, f.SystemName = readable, name
		}
		n.functions[key] = f
		n.bytes += functionBytes + len(f.Name) + len(f.SystemName) + len(f.File)
	}
	return Line{f, number}
}

func (n *naming) goLines(address uint64) []Line {
	if n.source == nil || address < n.source.Start || address >= n.source.End {
		n.source = nil
		function, err := n.golang.table.FunctionAt(n.buffered, address)
		if n.note(err); err != nil {
			return nil
		}
		n.source, err = function.Source(n.golang.trees)
		n.note(err)
	}
	places, err := n.source.Places(address)
	if n.note(err); len(places) > MaxLines {
		places = places[len(places)-MaxLines:]
		n.note(errInnerCalls)
	}
	lines := make([]Line, 0, len(places))
	for _, p := range places {
		if p.Function != "" {
			lines = append(lines, n.line(p.Function, p.File, p.Line, p.StartLine))
		}
	}
	return lines
}

func (n *naming) nativeLines(address uint64, detailed bool) []Line {
	n.openNative()
	var frames []dwarf.Frame
	if detailed {
		frames = n.framesAt(address)
	}
	if len(frames) == 0 {
		frames = make([]dwarf.Frame, 1)
	}
	// A C function goes by its symbol: libc's DWARF calls malloc __GI___libc_malloc.
	// A piece that the compiler split off, such as parse.cold, is still parse.
	outer := &frames[len(frames)-1]
	if !demangle.IsMangled(outer.Function) {
		if symbol := n.symbolAt(address); symbol != "" && (outer.Function == "" || !strings.HasPrefix(symbol, outer.Function+".")) {
			outer.Function = symbol
		}
	}
	if outer.Function == "" {
		return nil
	}
	lines := make([]Line, 0, len(frames))
	for _, f := range frames {
		if f.Function != "" {
			lines = append(lines, n.line(f.Function, f.File, f.Line, 0))
		}
	}
	return lines
}
