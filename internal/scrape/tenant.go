package scrape

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	// maxOwnTypes is how many sample types a service may have besides the usual ones. With those, it stays within the store's 32.
	maxOwnTypes = 16
	// typeLifetime is how long a type that no answer has keeps its place.
	typeLifetime = time.Hour
)

// tenant is what the targets of one service share.
type tenant struct {
	// turn lets one of its answers at a time wait for a decoder, so that services take turns.
	turn *semaphore.Weighted
	// targets is guarded by the pool's lock.
	targets int

	mu    sync.Mutex
	types map[otlpprofile.ValueType]time.Time
}

func newTenant() *tenant {
	return &tenant{turn: semaphore.NewWeighted(1), types: map[otlpprofile.ValueType]time.Time{}}
}

// admit reports whether there is a place for one of the service's own sample types.
func (t *tenant) admit(sampleType otlpprofile.ValueType, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, known := t.types[sampleType]; !known {
		maps.DeleteFunc(t.types, func(_ otlpprofile.ValueType, seen time.Time) bool { return now.Sub(seen) > typeLifetime })
		if len(t.types) >= maxOwnTypes {
			return false
		}
	}
	t.types[sampleType] = now
	return true
}
