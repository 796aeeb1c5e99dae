//go:build linux && (amd64 || arm64)

package sampler

import (
	"errors"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/budget"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/filecache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// drainEvery is the longest that records wait when the kernel asks for no wake-up.
const drainEvery = time.Second

// Options configure a Pool.
type Options struct {
	// Root is where the host's /sys is mounted, and Proc is a /proc of the agent's pid namespace.
	Root, Proc string
	// With no Rules the pool samples nothing, and only keeps Discovery up to date.
	Rules     Rules
	Discovery *target.Discovery
	Memory    budget.Plan
	// Cores is the CPU budget. Zero is no limit.
	Cores     float64
	Languages []language.Language
	// SafeMode and OldKernel are as in bpf.Options.
	SafeMode, OldKernel bool
}

// Pool samples every target. Its methods are safe for concurrent use.
type Pool struct {
	options  Options
	samplers []perf.Sampler
	waiter   *perf.Waiter
	filling  chan struct{}
	reader   sync.WaitGroup

	mu        sync.Mutex
	stopped   bool
	program   *bpf.Program
	events    *perf.Events
	processes *process.Table
	files     *objfile.Files
	walker    *unwind.Walker
	languages *language.Set
	rules     *filecache.Cache
	policies  policies
	hints     hints
	members   map[*target.Target]*member
	record    bpf.Record
	restraint restraint

	sleepers     map[uint64]*sleeper
	sleeperBytes int
	ledgers      map[uint64]*ledger
	unsampled    unsampled
	// profiled is nil until Profiled is first called.
	profiled map[*target.Target]time.Duration

	current *Interval
	spare   *aggregate.Table
	// timeline and lifetimes are the current interval's.
	timeline  timeline
	lifetimes lifetimes
	clock     clock
	// started is when every sampler was running, and reached the time up to which records have been taken in.
	started, reached uint64
	// The kernel's and the process table's running counts, as of the last Collect or scan.
	tally        bpf.Tally
	processStats process.Stats
	nextLossRead uint64
}

// Start scans for targets and begins to sample them.
func Start(options Options) (_ *Pool, err error) {
	p := &Pool{
		options: options, samplers: options.Rules.Samplers(), filling: make(chan struct{}, 1),
		members: map[*target.Target]*member{}, sleepers: map[uint64]*sleeper{},
		ledgers: map[uint64]*ledger{}, lifetimes: lifetimes{}, clock: clock{suspended: perf.Suspended()},
		restraint: restraint{governor: budget.Governor{Cores: options.Cores}, sideBand: budget.SideBand{Cores: options.Cores}, stride: 1, since: perf.Now()},
	}
	p.unsampled.maxClaims = p.maxClaims()
	p.restraint.governor.Most = p.mostStride()
	if p.waiter, err = perf.NewWaiter(); err != nil {
		return nil, err
	}
	if p.program, err = bpf.Load(bpf.Options{
		Samplers: p.samplers, Mounts: options.Discovery.Mounts(), RingBytes: options.Memory.Ring, SafeMode: options.SafeMode, OldKernel: options.OldKernel,
		Ledgers: p.maxLedgers(),
	}); err != nil {
		p.waiter.Close()
		return nil, err
	}
	p.events = perf.NewEvents(perf.Options{
		Root: options.Root, Samplers: p.samplers, Program: p.program,
		RingBytes: options.Memory.SideBand, Waiter: p.waiter,
	})
	p.processes = process.NewTable(&rationedProc{
		ProcFS:    process.ProcFS{Dir: options.Proc, Limit: options.Memory.Processes / 2, Replaced: p.replaced, Guard: &guard.Guard{Patience: time.Second}},
		longReads: budget.LongReads{Cores: options.Cores},
	}, options.Memory.Processes)
	p.files = objfile.NewFiles(options.Proc, options.Memory.OpenFiles)
	p.rules = filecache.New(filecache.Within(options.Memory.UnwindRules))
	p.walker = unwind.NewWalker(p.processes, p.files, p.rules)
	p.languages = language.NewSet(options.Languages, p.rules, p.files.Guard())
	p.hints = hints{program: p.program, set: map[uint64]hinted{}}
	p.policies = policies{program: p.program, discovery: options.Discovery, set: map[uint64]decision{}, samplersOf: func(t *target.Target) uint16 { return p.member(t).samplers }}

	if err := p.begin(); err != nil {
		p.Close()
		return nil, err
	}
	p.started = perf.Now()
	p.reached, p.timeline.start = p.started, p.started
	p.reader.Go(p.read)
	return p, nil
}

// begin scans after the kernel has started to report cgroups, so that none falls between the two.
func (p *Pool) begin() error {
	discovery := p.options.Discovery
	if err := errors.Join(p.waiter.Add(p.program.WakeFD()), discovery.Scan(), p.ResumePopulation()); err != nil {
		return err
	}
	if mounts := discovery.Mounts(); !mounts.IsV1() {
		root := mounts.Hierarchies[0].Root
		if err := p.policies.learn(uint64(root), discovery.Lookup(root)); err != nil {
			return err
		}
	}
	p.startInterval(time.Now())
	if len(p.samplers) == 0 {
		return nil
	}
	if err := p.events.FollowCPUs(); err != nil {
		return err
	}
	return p.program.StartOffCPU()
}

// Lacks lists the samplers' events that the CPUs which came online last do not have.
func (p *Pool) Lacks() []perf.Lack {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.events.Lacks()
}

func (p *Pool) read() {
	for {
		err := p.waiter.Run(drainEvery, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if !p.stopped {
				p.drainWithinBudget()
			}
		})
		if err == nil {
			return
		}
		p.mu.Lock()
		p.current.fail(err)
		p.mu.Unlock()
		time.Sleep(drainEvery)
	}
}

// Filling signals that the interval is half way to its limits, and should be collected early.
func (p *Pool) Filling() <-chan struct{} { return p.filling }

// Stop ends sampling. What has been sampled can still be collected.
func (p *Pool) Stop() {
	p.mu.Lock()
	if !p.stopped {
		p.stopped = true
		p.program.StopOffCPU()
		p.events.Close()
		p.waiter.Interrupt()
	}
	p.mu.Unlock()
	p.reader.Wait()
}

// Close stops the pool and releases everything. Only Status may be called after it.
func (p *Pool) Close() {
	p.Stop()
	p.files.Close()
	p.program.Close()
	p.waiter.Close()
}
