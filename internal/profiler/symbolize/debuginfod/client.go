// Package debuginfod fetches debug files by build id, in the background, into
// a directory of bounded size. Asking for one never waits.
package debuginfod

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	workers   = 2
	maxQueued = 256
	maxMisses = 8192
	// A server that failed is asked again sooner than one that gave an answer.
	retryFailure = 5 * time.Minute
	retryMiss    = time.Hour
	// defaultTimeout bounds one file from one server.
	defaultTimeout = 5 * time.Minute
)

// Outcome is what came of wanting a file.
type Outcome string

// The outcomes.
const (
	Fetched   Outcome = "fetched"
	NotFound  Outcome = "not_found"
	TooLarge  Outcome = "too_large"
	Invalid   Outcome = "invalid"
	Failed    Outcome = "failed"
	QueueFull Outcome = "queue_full"
)

// Options configure a Client.
type Options struct {
	// Servers are base URLs, asked in order.
	Servers   []string
	Directory string
	// MaxBytes limits the directory, downloads under way included. One file may take half.
	MaxBytes int64
	// Done is told each outcome, from any goroutine.
	Done func(buildID string, outcome Outcome, err error)
	// Timeout has a default.
	Timeout time.Duration
}

// Client is safe for concurrent use.
type Client struct {
	options Options
	http    *http.Client
	disk    *disk
	queue   chan string
	stop    context.CancelFunc
	working sync.WaitGroup

	mu      sync.Mutex
	pending map[string]bool
	// misses say when a build id may be asked for again.
	misses *simplelru.LRU[string, time.Time]
}

// A build id comes from a tenant's file, and goes into a path and a URL.
var validID = regexp.MustCompile(`^[0-9a-f]{4,128}$`)

// Start takes over what an earlier Client left in the directory.
func Start(options Options) (*Client, error) {
	if options.Timeout == 0 {
		options.Timeout = defaultTimeout
	}
	c := &Client{
		options: options, queue: make(chan string, maxQueued), pending: map[string]bool{},
		http: &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}},
	}
	c.misses, _ = simplelru.NewLRU[string, time.Time](maxMisses, nil) // the only error is for a size below one
	var err error
	// Fetching at once what has just made room would never end, if the files in use do not all fit.
	if c.disk, err = openDisk(options.Directory, options.MaxBytes, func(id string) { c.miss(id, retryMiss) }); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	for range workers {
		c.working.Go(func() { c.work(ctx) })
	}
	return c, nil
}

// Close abandons the downloads under way. The Client may be nil.
func (c *Client) Close() {
	if c != nil {
		c.stop()
		c.working.Wait()
	}
}

// Has reports whether a build's debug file is in the directory, and has it fetched if not.
func (c *Client) Has(buildID string) bool {
	held := c.disk.has(buildID)
	c.mu.Lock()
	defer c.mu.Unlock()
	if held || c.pending[buildID] {
		return !c.pending[buildID] // its supplement may still be on the way
	}
	if retry, _ := c.misses.Get(buildID); time.Now().Before(retry) || !validID.MatchString(buildID) {
		return false
	}
	select {
	case c.queue <- buildID:
		c.pending[buildID] = true
	default:
		c.options.Done(buildID, QueueFull, errors.New("too many downloads are waiting"))
	}
	return false
}

// Open opens a debug file that Has has found, with its supplement if that is there too.
func (c *Client) Open(buildID string) (*objfile.File, error) {
	file, err := c.disk.open(buildID)
	if err != nil {
		return nil, err
	}
	if _, id := file.SupplementLink(); id != "" && c.Has(id) {
		file.Supplement, _ = c.disk.open(id) // whoever reads the DWARF reports its absence
	}
	return file, nil
}

func (c *Client) miss(buildID string, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.misses.Add(buildID, time.Now().Add(wait))
}

func (c *Client) work(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case id := <-c.queue:
			if supplement := c.obtain(ctx, id); validID.MatchString(supplement) && !c.disk.has(supplement) {
				c.obtain(ctx, supplement)
			}
			c.mu.Lock()
			delete(c.pending, id)
			c.mu.Unlock()
		}
	}
}

// obtain asks each server until one has the file, and returns the build id of its supplement.
func (c *Client) obtain(ctx context.Context, id string) string {
	outcome, wait := NotFound, retryMiss
	var errs []error
	for _, server := range c.options.Servers {
		supplement, err := c.fetch(ctx, server, id)
		switch {
		case ctx.Err() != nil:
			return ""
		case err == nil:
			c.options.Done(id, Fetched, nil)
			return supplement
		case errors.Is(err, objfile.ErrTooLarge):
			outcome = TooLarge
		case errors.Is(err, objfile.ErrMalformed):
			outcome = Invalid
		case !errors.Is(err, errNotFound):
			outcome, wait = Failed, retryFailure
		}
		errs = append(errs, err)
	}
	c.miss(id, wait)
	c.options.Done(id, outcome, errors.Join(errs...))
	return ""
}
