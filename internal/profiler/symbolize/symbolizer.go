package symbolize

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

// MaxLines limits the functions at one address. Past it the innermost are left out.
const MaxLines = 64

// The shares of the CPU budget for what no lower rate of sampling would save.
const (
	// symbolShare is for passes over large symbol tables, and for MiniDebugInfo.
	symbolShare = 0.3
	// lineShare is for DWARF, and for the indexes of symbol tables.
	lineShare = 0.4
	// These are the least credit of each, which is what a small machine gets.
	symbolCredit = 2 * time.Second
	lineCredit   = time.Second
)

// ErrPutOff means that some names or lines are left to a later interval, to keep within a budget.
var ErrPutOff = errors.New("put off")

// ErrCacheTooSmall means that part of a file would take over half of the cache.
var ErrCacheTooSmall = fmt.Errorf("%w for the cache", objfile.ErrTooLarge)

var (
	errNoTime = fmt.Errorf("%w to keep within cpu_budget_percent", ErrPutOff)
	errNoRoom = fmt.Errorf("%w to keep within memory_budget_mib", ErrPutOff)
	errNotYet = fmt.Errorf("%w to the second round", ErrPutOff)
	errLate   = fmt.Errorf("%w, since the file %w", ErrPutOff, guard.ErrStuck)
)

// Symbol is what is known of an address. Callers share it, and may not change it.
type Symbol struct {
	// Lines run from the innermost inlined call outward. There are none if no function covers the address.
	Lines []Line
	Go    bool
}

// Line is a place in a function. Its number is zero if that is not known.
type Line struct {
	Function *Function
	Number   uint32
}

// Function has a Name. The rest is zero where it is not known.
type Function struct {
	Name string
	// SystemName is the mangled name, if Name was made from one.
	SystemName string
	File       string
	StartLine  uint32
}

// Downloads are debug files from elsewhere than the node.
type Downloads interface {
	// Has reports at once whether a build's debug file is at hand. If not, it may be later.
	Has(buildID string) bool
	// Open opens one that is at hand, for the caller to close.
	Open(buildID string) (*objfile.File, error)
}

// Symbolizer names addresses. One goroutine uses it at a time.
type Symbolizer struct {
	// Downloads may be set before the first use.
	Downloads Downloads
	// ProgramSizes gives the sizes of BPF functions by address, which kallsyms does not. Without it none is named.
	ProgramSizes func() map[uint64]uint64

	proc  string
	cache *cache.Cache
	guard guard.Guard

	meter                *budget.Meter
	symbolTime, lineTime budget.Allowance
	// indexTime is the nanoseconds that are left for indexing symbol tables in this interval, and named is when the last was named.
	indexTime atomic.Int64
	named     time.Time

	// These are of the calls that are running, also those that were given up on:
	// their files, the keys that they are reading for the cache, and the bytes that they hold.
	reading, loading sync.Map
	reserved         atomic.Int64
	// worked is the nanoseconds of CPU time that long reads have taken, which tells a busy one from a hung one.
	worked atomic.Int64
}

// New returns a Symbolizer that reads the kernel's symbols from the given /proc.
func New(proc string, c *cache.Cache) *Symbolizer {
	return &Symbolizer{proc: proc, cache: c, meter: &budget.Meter{}, named: time.Now()}
}

// SetBudget keeps the reading of large tables within its shares of a CPU budget, and
// has the CPU time of every read added to a meter. It may be called before the first use of Files.
func (s *Symbolizer) SetBudget(cores float64, meter *budget.Meter) {
	s.meter = meter
	s.symbolTime = budget.Allowance{Cores: symbolShare * cores, MinCredit: symbolCredit}
	s.lineTime = budget.Allowance{Cores: lineShare * cores, MinCredit: lineCredit}
}

// Request asks for the names of virtual addresses in a file. It is fastest if they are in order.
type Request struct {
	File      *objfile.File
	Addresses []uint64
	// Tenants are those that sampled the file, each once. None stands for the node.
	Tenants []uint64
}

// Result has one Symbol for each address, even with an error: what could be read is still used.
type Result struct {
	Symbols []Symbol
	Err     error
}

// Files names the addresses of one interval, and returns within MaxDelay. A
// file that hangs or is slow costs no other tenant's files their names.
func (s *Symbolizer) Files(requests []Request) []Result {
	results := make([]Result, len(requests))
	var jobs []*job
	for i, request := range requests {
		if len(request.Tenants) == 0 {
			request.Tenants = []uint64{0}
		}
		names := s.namesOf(request)
		result := &results[i]
		result.Symbols = make([]Symbol, len(request.Addresses))
		var missing []int
		missing, result.Err = names.known.recall(request.Addresses, result.Symbols)
		if len(missing) > 0 {
			jobs = append(jobs, &job{Request: request, result: result, missing: missing, knownErr: result.Err, names: names})
		}
	}
	s.indexTime.Store(int64(s.lineTime.Cores * float64(time.Since(s.named))))
	s.named = time.Now()
	newSchedule(s, jobs).run()
	s.meter.AddFixed(s.symbolTime.Repay() + s.lineTime.Repay())
	return results
}

// namesOf is where a file's names come from and are kept.
type namesOf struct {
	download bool
	key      cache.Key
	known    *memo
}

func (s *Symbolizer) namesOf(r Request) namesOf {
	download := s.Downloads != nil && wantsDownload(r.File) && s.Downloads.Has(r.File.BuildIDs.GNU)
	key := namesKey(r.File, download)
	known, ok := s.getFor(r.Tenants, key).(*memo)
	if !ok {
		known = newMemo()
	}
	return namesOf{download, key, known}
}

func resourceOf(file *objfile.File, tenant uint64) guard.Resource {
	resource := file.Resource
	resource.Tenant = tenant
	return resource
}

// read does a job's next round, and fills in its result. It leaves j.naming set if a second round is wanted.
func (s *Symbolizer) read(j *job, deadline time.Time) {
	n := j.naming
	j.naming = nil
	if n == nil {
		// The call may outlive the request, so it has its own copies.
		n = &naming{
			Symbolizer: s, namesOf: j.names, file: j.File, debug: j.File.Debug,
			tenant: j.lane.tenant, tenants: slices.Clone(j.Tenants), sampled: slices.Clone(j.Addresses),
			searches: map[cache.Key]*search{},
		}
	}
	wanted := make([]uint64, len(j.missing))
	for i, at := range j.missing {
		wanted[i] = j.Addresses[at]
	}
	timeout := time.Until(deadline)
	if n.second {
		timeout = min(timeout, detailTimeout)
	}
	r, err := n.guardedRound(wanted, timeout)
	if err != nil {
		if len(wanted) > 0 { // or else only an index is lost
			j.result.Err = err
		}
		return
	}
	var unfinished []int
	for i, symbol := range r.symbols {
		at := j.missing[i]
		// A second round that was cut short takes no name away.
		if len(symbol.Lines) > 0 || len(j.result.Symbols[at].Lines) == 0 {
			j.result.Symbols[at] = symbol
		}
		if !r.final[i] {
			unfinished = append(unfinished, at)
		}
	}
	j.missing = unfinished
	j.result.Err = cmp.Or(r.err, j.knownErr)
	if r.again {
		j.naming = n
	}
}

func (n *naming) guardedRound(addresses []uint64, timeout time.Duration) (round, error) {
	if timeout < stallTime {
		return round{}, errLate
	}
	// Otherwise each tenant that shares a hung file would wait for it in turn.
	if _, stuck := n.reading.Load(n.file); stuck {
		return round{}, guard.ErrStuck
	}
	return guard.Call(&n.guard, resourceOf(n.file, n.tenant), timeout, func() (r round, err error) {
		n.reading.Store(n.file, true)
		defer n.reading.Delete(n.file)
		n.borrowed = 0
		cost := guard.CPUTime(func() { r, err = n.name(addresses) })
		n.meter.Add(cost - n.borrowed)
		return r, err
	}, nil)
}

// namesKey says whose debug files gave the names, since those may be one tenant's own.
func namesKey(file *objfile.File, download bool) cache.Key {
	key := keyOf(file, "names")
	switch {
	case download:
		key.Kind += " downloaded"
	case file.Debug != nil:
		key.Kind += fmt.Sprint(file.Debug.ID, idOf(file.Debug.Supplement))
	case file.Supplement != nil:
		key.Kind += fmt.Sprint(file.Supplement.ID)
	}
	return key
}

// wantsDownload leaves out Go programs, which carry their own names and lines.
func wantsDownload(file *objfile.File) bool {
	return file.BuildIDs.GNU != "" && file.BuildIDs.Go == "" && !file.HasDWARF() && (file.Debug == nil || !file.Debug.HasDWARF())
}

func idOf(file *objfile.File) objfile.ContentID {
	if file == nil {
		return objfile.ContentID{}
	}
	return file.ID
}

// lasting reports whether reading again would give the same outcome.
func lasting(err error) bool {
	return err == nil || errors.Is(err, objfile.ErrMalformed) || errors.Is(err, objfile.ErrTooLarge)
}
