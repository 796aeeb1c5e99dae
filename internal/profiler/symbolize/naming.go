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
	namesOf
	file, debug *objfile.File
	// tenants have sampled the file, and tenant is the one on whose behalf it is read.
	tenant  uint64
	tenants []uint64
	// sampled are all of the interval's addresses, new or not.
	sampled []uint64
	// second is set in the second round, and deferred if the first has left work to it.
	second, deferred bool
	// borrowed is the CPU time that allowances have taken on.
	borrowed time.Duration

	// err is the first trouble, and passing is set by any that reading again might not have.
	err     error
	passing bool

	golang   goIndex
	buffered *objfile.ELF
	source   *pclntab.Source
	native   nativeNames
	// searches are of symbol tables, and last for both rounds.
	searches  map[cache.Key]*search
	functions map[functionKey]*Function
	bytes     int
}

func (n *naming) note(err error) {
	n.err = cmp.Or(n.err, err)
	n.passing = n.passing || !lasting(err)
}

// allowance is the most memory for any one thing that is read from a file.
func (s *Symbolizer) allowance() int { return max(s.cache.Limit()/2, minAllowance) }

// hasSpareRoom reports whether the tenant can cache more, and still have room for an index that it may need.
func (n *naming) hasSpareRoom(bytes int) bool {
	return bytes+n.cache.Share(n.tenant)/8 < n.cache.Room(n.tenant)
}

// round is the outcome of one round of a job.
type round struct {
	symbols []Symbol
	// final is false for a symbol that is less than the file has, and err then says why.
	final []bool
	err   error
	// again is set if a second round has work to do.
	again bool
}

// name does a round, and caches the symbols that are final.
func (n *naming) name(addresses []uint64) (round, error) {
	start := time.Now()
	if n.download {
		downloaded, err := n.Downloads.Open(n.file.BuildIDs.GNU)
		if err == nil {
			defer downloaded.Close()
		}
		n.debug = downloaded
		n.note(err)
	}
	n.functions = map[functionKey]*Function{}
	n.bytes = 0
	n.golang = n.goIndexOf(n.file)
	n.buffered = n.file.Buffered()
	n.openNative(addresses)

	r := round{symbols: make([]Symbol, len(addresses)), final: make([]bool, len(addresses))}
	for i, address := range addresses {
		spent := time.Since(start)
		if n.bytes > n.allowance() {
			r.err = fmt.Errorf("%w: the new names of one interval are over %d bytes", ErrCacheTooSmall, n.allowance())
			break
		}
		if spent > namingTime {
			r.err = errLate
			break
		}
		var putOff error
		if n.golang.table.Covers(address) {
			r.symbols[i] = Symbol{Lines: n.goLines(address), Go: true}
		} else {
			// The first is never late, so that each interval gets further.
			r.symbols[i].Lines, putOff = n.nativeLines(address, i == 0 || spent < detailTime)
		}
		n.bytes += symbolBytes(r.symbols[i])
		r.final[i] = putOff == nil
		r.err = cmp.Or(r.err, putOff)
	}
	if n.second {
		n.buildIndexes()
	}
	// Checked last, so that it covers all that was read.
	if err := verify(n.file, n.debug); err != nil {
		return round{}, err
	}
	if !n.passing {
		n.remember(addresses, r)
	}
	r.err = cmp.Or(r.err, n.err)
	r.again = n.deferred && !n.second
	n.second = true
	// Many jobs may wait for a second round, so none keeps more than the functions that it found.
	n.functions, n.buffered, n.source = nil, nil, nil
	n.native = nativeNames{}
	return r, nil
}

// remember caches symbols. Where room is short, it first drops those that this interval has not sampled.
func (n *naming) remember(addresses []uint64, r round) {
	if !n.hasSpareRoom(n.bytes) || n.known.Bytes()+n.bytes > n.allowance() {
		n.known.shrinkTo(n.sampled)
	}
	n.known.add(addresses, r.symbols, r.final, n.err)
	if n.known.Bytes() > n.allowance() {
		n.known = newMemo() // and what is still being sampled comes back
	}
	n.cache.Put(n.tenant, n.key, n.known)
	n.get(n.key)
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
		n.bytes += f.bytes()
	}
	return Line{f, number}
}

func (n *naming) goLines(address uint64) []Line {
	if n.source == nil || address < n.source.Start || address >= n.source.End {
		n.source = nil
		function, err := n.golang.table.FunctionAt(n.buffered, address)
		if err != nil {
			n.note(err)
			return nil
		}
		n.source, err = function.Source(n.golang.trees)
		n.note(err)
	}
	places, err := n.source.Places(address)
	n.note(err)
	if len(places) > MaxLines {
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

// nativeLines returns an ErrPutOff if the lines are not all that the file has.
func (n *naming) nativeLines(address uint64, inTime bool) ([]Line, error) {
	frames, putOff := n.framesAt(address, inTime)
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
		return nil, putOff
	}
	lines := make([]Line, 0, len(frames))
	for _, f := range frames {
		if f.Function != "" {
			lines = append(lines, n.line(f.Function, f.File, f.Line, 0))
		}
	}
	return lines, putOff
}
