package scrape

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	maxRedirects = 3
	// maxComplaint is how much of an error from net/http/pprof is repeated.
	maxComplaint = 200
)

// answer is a target's reply. Its body holds part of the pool's memory until it is released.
type answer struct {
	body []byte
	// at is when it began to arrive, by the agent's clock.
	at      time.Time
	charged int64
}

// stayOnHost keeps a target from pointing the agent, and its credentials, anywhere else.
func stayOnHost(next *http.Request, via []*http.Request) error {
	if from := via[0].URL; next.URL.Scheme != from.Scheme || next.URL.Host != from.Host {
		return fail(Redirected, "refused a redirect to another host, %.200q", next.URL.Scheme+"://"+next.URL.Host)
	}
	if len(via) > maxRedirects {
		return fail(Redirected, "redirected more than %d times", maxRedirects)
	}
	return nil
}

func (j *job) fetch(ctx context.Context) (a answer, err error) {
	patience := j.window + j.target.Timeout
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	a, err = j.get(ctx)
	if err == nil {
		return a, nil
	}
	j.pool.memory.release(&a)
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err // The URL may hold a secret.
	}
	switch {
	case outcomeOf(err) != OK:
		return a, err
	case ctx.Err() != nil:
		return a, fail(TimedOut, "no complete answer within %v", patience)
	case !a.at.IsZero():
		return a, fail(Invalid, "the body is truncated: %w", err)
	}
	return a, fail(Unreachable, "%w", err)
}

func (j *job) get(ctx context.Context) (a answer, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, j.url, nil)
	if err != nil {
		return a, err
	}
	request.Header.Set("User-Agent", j.pool.options.UserAgent)
	response, err := j.client.Do(request)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	a.at = time.Now()

	limit := int64(j.pool.options.MaxBytes)
	tooLarge := fail(TooLarge, "the body is over %d MiB", limit>>20)
	switch {
	case response.StatusCode != http.StatusOK:
		return a, badStatus(response)
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return a, fail(Invalid, "the answer is an HTML page, not a pprof profile")
	case response.ContentLength > limit:
		return a, tooLarge
	}
	var body bytes.Buffer
	for {
		const step = 64 << 10
		n, err := body.ReadFrom(io.LimitReader(response.Body, step))
		a.body = body.Bytes()
		switch {
		case err != nil || n == 0:
			return a, err
		case int64(len(a.body)) > limit:
			return a, tooLarge
		case !j.pool.memory.hold(&a):
			return a, fail(Overloaded, "too many large profiles are arriving at once")
		}
	}
}

// badStatus repeats only what net/http/pprof says, since another server's error page could echo credentials.
func badStatus(response *http.Response) error {
	status := response.StatusCode
	if response.Header.Get("X-Go-Pprof") == "" {
		return fail(BadStatus, "status %d %s", status, http.StatusText(status))
	}
	complaint, _ := io.ReadAll(io.LimitReader(response.Body, maxComplaint))
	return fail(BadStatus, "status %d: %q", status, bytes.TrimSpace(complaint))
}
