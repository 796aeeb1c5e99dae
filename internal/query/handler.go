package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/pprof/profile"
	"github.com/klauspost/compress/gzip"

	"github.com/otelcol-perf/otelcol-perf/internal/store"
)

// maxRunning is how many queries run at once. Others wait, within their timeout.
const maxRunning = 2

var errBusy = errors.New("the server is busy")

// Outcome is how a query ended.
type Outcome string

// The outcomes of a query.
const (
	OutcomeOK         Outcome = "ok"
	OutcomeTruncated  Outcome = "truncated"
	OutcomeNoMatch    Outcome = "no_match"
	OutcomeBadRequest Outcome = "bad_request"
	OutcomeTooLarge   Outcome = "too_large"
	OutcomeTimeout    Outcome = "timeout"
	OutcomeCanceled   Outcome = "canceled"
	OutcomeFailed     Outcome = "failed"
)

// Options configure a Handler.
type Options struct {
	// Timeout and MemoryLimit, in bytes, bound each query.
	Timeout     time.Duration
	MemoryLimit int
	// Ignore names parameters that are meant for something else, such as an authenticator.
	Ignore []string
	// OnDone, if set, is called once for each query.
	OnDone func(Outcome)
}

// Handler answers queries over HTTP.
type Handler struct {
	store   *store.Store
	options Options
	running chan struct{}
	unsent  atomic.Int64 // bytes of the answers being written
}

// NewHandler returns a handler for GET /pprof.
func NewHandler(s *store.Store, options Options) *Handler {
	return &Handler{store: s, options: options, running: make(chan struct{}, maxRunning)}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	outcome, err := h.answer(w, r)
	if err != nil {
		var status int
		outcome, status, err = h.explain(err)
		Error(w, status, err.Error())
	}
	if h.options.OnDone != nil {
		h.options.OnDone(outcome)
	}
}

// answer writes nothing if it returns an error.
func (h *Handler) answer(w http.ResponseWriter, r *http.Request) (Outcome, error) {
	q, err := Parse(r.URL.RawQuery, time.Now(), h.options.Ignore...)
	if err != nil {
		return "", err
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(r.Context(), h.options.Timeout)
	defer cancel()
	select {
	case h.running <- struct{}{}:
	case <-ctx.Done():
		return "", h.blameWait(ctx.Err(), h.options.Timeout)
	}
	release := sync.OnceFunc(func() { <-h.running })
	defer release()
	waited := time.Since(began)
	body, outcome, err := h.render(ctx, q)
	if err != nil {
		return "", h.blameWait(err, waited)
	}
	// A slow reader keeps its turn only if unsent answers would otherwise grow without bound.
	size := int64(cap(body))
	defer h.unsent.Add(-size)
	if h.unsent.Add(size) <= int64(h.options.MemoryLimit) {
		release()
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="profile.pb.gz"`)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if _, err := w.Write(body); err != nil {
		return OutcomeCanceled, nil // The client is gone, and cannot be told.
	}
	return outcome, nil
}

// render returns the compressed answer, which is a small part of the memory that made it.
func (h *Handler) render(ctx context.Context, q Query) ([]byte, Outcome, error) {
	result, err := Run(ctx, h.store, q, h.options.MemoryLimit)
	if err != nil {
		return nil, "", err
	}
	outcome := OutcomeOK
	if result.Truncated {
		outcome = OutcomeTruncated
	}
	var body bytes.Buffer
	err = write(&body, result.Pprof())
	return body.Bytes(), outcome, err
}

// blameWait turns a timeout into errBusy if most of the time went on waiting.
func (h *Handler) blameWait(err error, waited time.Duration) error {
	if errors.Is(err, context.DeadlineExceeded) && waited > h.options.Timeout/2 {
		return errBusy
	}
	return err
}

// write is p.Write at a level of compression that takes a fraction of the time.
func write(w io.Writer, p *profile.Profile) error {
	zw, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	return errors.Join(p.WriteUncompressed(zw), zw.Close())
}

func (h *Handler) explain(err error) (Outcome, int, error) {
	const narrow = "shorten the range, add a filter, or raise"
	if _, ok := errors.AsType[*ParameterError](err); ok {
		return OutcomeBadRequest, http.StatusBadRequest, err
	}
	if _, ok := errors.AsType[*NoMatchError](err); ok {
		return OutcomeNoMatch, http.StatusNotFound, err
	}
	switch {
	case errors.Is(err, store.ErrTooManySeries):
		return OutcomeTooLarge, http.StatusUnprocessableEntity, fmt.Errorf("%w: %s query::memory_limit_mib", err, narrow)
	case errors.Is(err, errBusy):
		return OutcomeTimeout, http.StatusServiceUnavailable, fmt.Errorf("%w: the query spent most of its %v waiting for others, of which %d run at once: try again", err, h.options.Timeout, maxRunning)
	case errors.Is(err, context.DeadlineExceeded):
		return OutcomeTimeout, http.StatusServiceUnavailable, fmt.Errorf("the query took more than %v: %s query::timeout", h.options.Timeout, narrow)
	case errors.Is(err, context.Canceled):
		return OutcomeCanceled, http.StatusServiceUnavailable, errors.New("the query was canceled")
	}
	return OutcomeFailed, http.StatusInternalServerError, fmt.Errorf("cannot read the store: %w", err)
}

// Error replies with plain text, and the header without which go tool pprof would not show it.
func Error(w http.ResponseWriter, status int, text string) {
	w.Header().Set("X-Go-Pprof", "1")
	http.Error(w, text, status)
}
