//go:build linux && (amd64 || arm64)

package sampler

import (
	"errors"
	"sync"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/process"
	"github.com/otelcol-perf/otelcol-perf/internal/target"
	"github.com/otelcol-perf/otelcol-perf/internal/unwind"
)

const (
	// drainEvery is the longest that records wait when the kernel asks for no wake-up.
	drainEvery = time.Second
	// The ring holds ringSeconds of typical samples from every CPU.
	ringSeconds   = 4
	typicalSample = 400
	minRingBytes  = 1 << 20
	maxRingBytes  = 32 << 20
)

// Options configure a Pool.
type Options struct {
	// Root is where the host's /sys is mounted, and Proc is a /proc of the agent's pid namespace.
	Root, Proc string
	Sampler    perf.Sampler
	Discovery  *target.Discovery

	// These have defaults.
	Table     aggregate.Limits
	RingBytes int
}

// Pool samples every target. Its methods are safe for concurrent use.
type Pool struct {
	options Options
	waiter  *perf.Waiter
	filling chan struct{}
	reader  sync.WaitGroup

	mu        sync.Mutex
	stopped   bool
	program   *bpf.Program
	events    *perf.Events
	processes *process.Table
	files     *objfile.Files
	walker    *unwind.Walker
	policies  policies
	members   map[*target.Target]*member
	record    bpf.Record

	current *Interval
	spare   *aggregate.Table
	// The kernel's and the process table's running counts, as of the last Collect or scan.
	ringLosses   bpf.Losses
	processStats process.Stats
	nextLossRead uint64
}

// Start scans for targets and begins to sample them.
func Start(options Options) (*Pool, error) {
	cpus, err := perf.OnlineCPUs(options.Root)
	if err != nil {
		return nil, err
	}
	if options.RingBytes == 0 {
		options.RingBytes = min(max(len(cpus)*options.Sampler.Frequency*typicalSample*ringSeconds, minRingBytes), maxRingBytes)
	}
	if options.Table == (aggregate.Limits{}) {
		options.Table = aggregate.DefaultLimits
	}
	p := &Pool{options: options, filling: make(chan struct{}, 1), members: map[*target.Target]*member{}}
	if p.waiter, err = perf.NewWaiter(); err != nil {
		return nil, err
	}
	if p.program, err = bpf.Load(bpf.Options{CgroupV1: options.Discovery.Mounts().IsV1(), RingBytes: options.RingBytes}); err != nil {
		p.waiter.Close()
		return nil, err
	}
	p.events = perf.NewEvents(perf.Options{
		Root: options.Root, Samplers: []perf.Sampler{options.Sampler}, Program: p.program.SamplerFD(), Waiter: p.waiter,
	})
	p.processes = process.NewTable(&process.ProcFS{Dir: options.Proc, Replaced: p.events.Replaced}, process.DefaultLimits)
	p.files = objfile.NewFiles(options.Proc)
	p.walker = unwind.NewWalker(p.processes, p.files)
	p.policies = policies{program: p.program, set: map[uint64]*target.Cgroup{}}

	if err := p.begin(); err != nil {
		p.Close()
		return nil, err
	}
	p.reader.Go(p.read)
	return p, nil
}

// begin scans after the kernel has started to report cgroups, so that none falls between the two.
func (p *Pool) begin() error {
	discovery := p.options.Discovery
	if err := errors.Join(p.waiter.Add(p.program.WakeFD()), discovery.Scan()); err != nil {
		return err
	}
	if mounts := discovery.Mounts(); !mounts.IsV1() {
		root := mounts.Hierarchies[0].Root
		if err := p.policies.learn(uint64(root), discovery.Lookup(root), false); err != nil {
			return err
		}
	}
	p.startInterval(time.Now())
	return p.events.FollowCPUs()
}

func (p *Pool) read() {
	for {
		waitErr := p.waiter.Wait(drainEvery)
		if waitErr != nil {
			time.Sleep(drainEvery)
		}
		p.mu.Lock()
		if p.stopped {
			p.mu.Unlock()
			return
		}
		p.current.fail(waitErr)
		p.drain()
		p.mu.Unlock()
	}
}

// Filling signals that the interval is half way to its limits, and should be collected early.
func (p *Pool) Filling() <-chan struct{} { return p.filling }

// Stop ends sampling. What has been sampled can still be collected.
func (p *Pool) Stop() {
	p.mu.Lock()
	if !p.stopped {
		p.stopped = true
		p.events.Close()
		p.waiter.Interrupt()
	}
	p.mu.Unlock()
	p.reader.Wait()
}

// Close stops the pool and releases everything. Nothing may be called after it.
func (p *Pool) Close() {
	p.Stop()
	p.files.Close()
	p.program.Close()
	p.waiter.Close()
}
