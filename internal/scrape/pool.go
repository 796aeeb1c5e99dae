package scrape

import (
	"context"
	"maps"
	"sync"
	"time"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/join"
)

// Options configures a Pool.
type Options struct {
	Interval time.Duration
	// MaxBytes limits one profile, both as it is sent and once it is inflated.
	MaxBytes  int
	UserAgent string
	// Deliver takes each message. Calls for one profile of one target are in order, and never overlap.
	Deliver func(context.Context, pprofile.Profiles) error
	// Report is told of each scrape, and of the one before it, which is zero at first.
	Report func(target *Target, result, previous Result)
}

// Result is the account of one scrape.
type Result struct {
	Profile string
	Began   time.Time
	// Took runs to the end of the answer.
	Took    time.Duration
	Outcome Outcome
	Err     error
	// Corrections are what had to be changed in the answer.
	Corrections []Correction
	// SampleTypes are those of the answer that were kept.
	SampleTypes []string
}

// Status is a target with the last Result of each profile that has had one.
type Status struct {
	Target  *Target
	Results []Result
}

// Up reports whether the target answered each of its last scrapes with a profile.
func (s Status) Up() bool {
	for _, r := range s.Results {
		if r.Outcome != OK && r.Outcome != Overloaded && r.Outcome != ExportFailed {
			return false
		}
	}
	return len(s.Results) > 0
}

// Pool scrapes a set of targets that can change.
type Pool struct {
	options Options
	memory  memory
	running sync.WaitGroup
	// exporting outlasts scraping.
	exporting     context.Context
	stopExporting context.CancelFunc

	mu      sync.Mutex
	targets map[string]*scraped
	tenants map[otlpprofile.Producer]*tenant
}

type scraped struct {
	target  *Target
	tenant  *tenant
	tracker join.Tracker
	jobs    []*job
	stop    context.CancelFunc
}

// NewPool returns a Pool with no targets. It must be stopped.
func NewPool(options Options) *Pool {
	p := &Pool{options: options, memory: newMemory(options.MaxBytes), targets: map[string]*scraped{}, tenants: map[otlpprofile.Producer]*tenant{}}
	p.exporting, p.stopExporting = context.WithCancel(context.Background())
	return p
}

// Sync makes these the targets: new ones start, missing ones stop, and the rest are not disturbed.
func (p *Pool) Sync(targets []Target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := make(map[string]bool, len(targets))
	for _, target := range targets {
		key := target.key()
		wanted[key] = true
		if p.targets[key] == nil {
			p.targets[key] = p.start(&target)
		}
	}
	for key, s := range p.targets {
		if !wanted[key] {
			s.stop()
			s.tenant.targets--
			delete(p.targets, key)
		}
	}
	maps.DeleteFunc(p.tenants, func(_ otlpprofile.Producer, t *tenant) bool { return t.targets == 0 })
}

func (p *Pool) start(target *Target) *scraped {
	ctx, stop := context.WithCancel(context.Background())
	producer := otlpprofile.ProducerWith(target.Attributes)
	if p.tenants[producer] == nil {
		p.tenants[producer] = newTenant()
	}
	s := &scraped{target: target, tenant: p.tenants[producer], stop: stop}
	s.tenant.targets++
	for _, profile := range target.Profiles {
		j := newJob(p, s, profile)
		s.jobs = append(s.jobs, j)
		p.running.Go(func() { j.run(ctx) })
	}
	return s
}

func (p *Pool) record(j *job, result Result) {
	p.mu.Lock()
	previous := j.last
	j.last = result
	p.mu.Unlock()
	p.options.Report(j.target, result, previous)
}

// Status describes every target, in no order.
func (p *Pool) Status() []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := make([]Status, 0, len(p.targets))
	for _, s := range p.targets {
		status := Status{Target: s.target}
		for _, j := range s.jobs {
			if j.last.Outcome != "" {
				status.Results = append(status.Results, j.last)
			}
		}
		all = append(all, status)
	}
	return all
}

// Stop abandons the requests under way. What has arrived is still exported, until ctx ends.
func (p *Pool) Stop(ctx context.Context) {
	p.Sync(nil)
	defer p.stopExporting()
	defer context.AfterFunc(ctx, p.stopExporting)()
	p.running.Wait()
}
