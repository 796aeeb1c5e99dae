package naming

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// rememberFor keeps an entry after its workload has ended, for samples that have yet to be read.
	rememberFor = time.Minute
	// maxEntries limits what a source publishes, and also what is remembered of it.
	maxEntries = 8192
)

// feed runs one source. The directory's lock guards it.
type feed struct {
	directory *Directory
	name      string
	source    Source
	wanted    chan struct{}

	started, present, down, warned bool
	retry                          Backoff
	current                        map[Key]Entry
	remembered                     map[Key]memory
	warnings                       Once
}

type memory struct {
	Entry
	until time.Time
}

func (f *feed) lookup(key Key) (Entry, bool) {
	if entry, ok := f.current[key]; ok {
		return entry, true
	}
	m, ok := f.remembered[key]
	return m.Entry, ok
}

func (f *feed) want() {
	select {
	case f.wanted <- struct{}{}:
	default:
	}
}

func (f *feed) start() {
	if d := f.directory; !f.started && d.ctx.Err() == nil {
		f.started, f.remembered = true, map[Key]memory{}
		d.running.Go(func() { f.run(d.ctx) })
	}
}

func (f *feed) run(ctx context.Context) {
	for {
		err := f.source.Watch(ctx, f)
		if ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(f.fail(err)):
		}
	}
}

// fail returns how long to wait.
func (f *feed) fail(err error) time.Duration {
	d := f.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	f.down = true
	if !f.warned && (f.present || !errors.Is(err, ErrAbsent)) {
		f.present, f.warned = true, true
		d.options.Down(f.name, err)
	}
	d.refresh()
	return f.retry.Next()
}

// Publish implements Feed.
func (f *feed) Publish(entries map[Key]Entry) {
	d, now := f.directory, time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, m := range f.remembered {
		if _, back := entries[key]; back || now.After(m.until) {
			delete(f.remembered, key)
		}
	}
	for key, entry := range f.current {
		if _, stays := entries[key]; !stays && len(f.remembered) < maxEntries {
			f.remembered[key] = memory{entry, now.Add(rememberFor)}
		}
	}
	f.replace(entries)
	if f.warned {
		d.options.Down(f.name, nil)
	}
	f.present, f.down, f.warned, f.retry = true, false, false, Backoff{}
	d.refresh()
}

// replace keeps the keys that it had, where not all fit.
func (f *feed) replace(entries map[Key]Entry) {
	old := f.current
	f.current = make(map[Key]Entry, min(len(entries), maxEntries))
	for key := range old {
		if entry, stays := entries[key]; stays {
			f.current[key] = entry
		}
	}
	for key, entry := range entries {
		if len(f.current) < maxEntries {
			f.current[key] = entry
		}
	}
	f.directory.dropped += uint64(len(entries) - len(f.current))
}

// Warn implements Feed.
func (f *feed) Warn(err error) {
	d := f.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	if f.warnings.First(err.Error()) {
		d.options.Warn(f.name, err)
	}
}

// Unnamed implements Feed.
func (f *feed) Unnamed() (subjects []Subject) {
	d := f.directory
	d.mu.Lock()
	defer d.mu.Unlock()
	for t, followed := range d.targets {
		if slices.Contains(followed.missing, f) && t.Active() && !t.Gone() {
			subjects = append(subjects, followed.subject)
		}
	}
	return subjects
}

// Poll implements Feed.
func (f *feed) Poll(ctx context.Context, soonest, every time.Duration, fetch func() error) error {
	for {
		if err := fetch(); err != nil {
			return err
		}
		next := time.After(every)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(soonest):
		}
		if !f.awaited() {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-f.wanted:
			case <-next:
			}
		}
	}
}

func (f *feed) awaited() bool {
	f.directory.mu.Lock()
	defer f.directory.mu.Unlock()
	return f.directory.longestWait(f, time.Now()) > 0
}
