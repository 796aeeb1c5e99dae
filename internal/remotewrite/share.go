package remotewrite

import (
	"fmt"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	// A producer may hold this many times the room that is left. So one that floods stops at two
	// thirds of the queue, while many alike can use nearly all of it.
	shareOfRoom = 2
	// aloneAfter is how long others must have been silent for a producer to have the whole queue.
	aloneAfter = time.Hour
)

var errOverShare = fmt.Errorf("this service has used its share: %w", exporterhelper.ErrQueueIsFull)

// shares keeps one producer from filling the queue. It knows the requests that this
// process has queued and not yet begun to send, by their bodies, which survive a persistent queue.
type shares struct {
	// capacity is zero where there is nothing to share out.
	capacity int64
	sizer    exporterhelper.RequestSizerType

	mu      sync.Mutex
	waiting map[uint64]waitingRequest
	held    map[otlpprofile.Producer]int64
	total   int64
	// latest made the latest offer, and otherSeen is when another last made one.
	latest                otlpprofile.Producer
	latestSeen, otherSeen time.Time
}

type waitingRequest struct {
	producer otlpprofile.Producer
	size     int64
}

func newShares(queue *exporterhelper.QueueBatchConfig) *shares {
	s := &shares{waiting: map[uint64]waitingRequest{}, held: map[otlpprofile.Producer]int64{}}
	// A queue that blocks refuses nothing.
	if queue != nil && !queue.BlockOnOverflow {
		s.capacity, s.sizer = queue.QueueSize, queue.Sizer
	}
	return s
}

// admit reports whether a request may be queued, and if so counts it until it is released.
func (s *shares) admit(producer otlpprofile.Producer, r *request) bool {
	if s.capacity == 0 {
		return true
	}
	key, size, now := xxh3.Hash(r.body), s.sizeOf(r), time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if producer != s.latest {
		s.latest, s.otherSeen = producer, s.latestSeen
	}
	s.latestSeen = now
	// A queue that has no room at all refuses the request itself, and counts it.
	room := s.capacity - s.total
	if size <= room && s.held[producer] > shareOfRoom*room && now.Sub(s.otherSeen) < aloneAfter {
		return false
	}
	if _, counted := s.waiting[key]; !counted {
		s.waiting[key] = waitingRequest{producer, size}
		s.held[producer] += size
		s.total += size
	}
	return true
}

// release may be called more than once, and for a request from before a restart.
func (s *shares) release(r *request) {
	if s.capacity == 0 {
		return
	}
	key := xxh3.Hash(r.body)
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.waiting[key]
	delete(s.waiting, key)
	s.total -= w.size
	s.held[w.producer] -= w.size
	if s.held[w.producer] == 0 {
		delete(s.held, w.producer)
	}
}

func (s *shares) sizeOf(r *request) int64 {
	switch s.sizer {
	case exporterhelper.RequestSizerTypeBytes:
		return int64(r.BytesSize())
	case exporterhelper.RequestSizerTypeItems:
		return int64(r.ItemsCount())
	default:
		return 1
	}
}
