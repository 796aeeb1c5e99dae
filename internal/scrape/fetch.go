package scrape

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const (
	maxRedirects = 3
	// maxComplaint is how much of a target's own words is repeated.
	maxComplaint = 300
)

// answer is a target's reply. Its claim holds its body, in the pool's memory, until it is released.
type answer struct {
	// at is when it began to arrive, by the agent's clock.
	at time.Time
	// local is the address that it came from, if that is one of this machine's.
	local netip.AddrPort
	claim claim
}

// noteConnection relies on the kernel giving a connection to one of its own addresses that same address as its source.
func (a *answer) noteConnection(info httptrace.GotConnInfo) {
	from, _ := netip.ParseAddrPort(info.Conn.LocalAddr().String())
	to, _ := netip.ParseAddrPort(info.Conn.RemoteAddr().String())
	a.local = netip.AddrPort{}
	if to.Addr().IsLoopback() || to.Addr() == from.Addr() {
		a.local = to
	}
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

func (j *job) fetch(ctx context.Context) (*answer, error) {
	patience := j.window + j.target.Timeout
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fail(TimedOut, "no complete answer within %v", patience))
	defer cancel()
	a := &answer{claim: claim{tenant: j.tenant, abandon: abandon}}
	err := j.get(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: a.noteConnection}), a)
	if err == nil {
		return a, nil
	}
	j.pool.memory.bodies.release(&a.claim)
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err // The URL may hold a secret.
	}
	switch {
	case outcomeOf(err) != OK:
		return nil, err
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case !a.at.IsZero():
		return nil, fail(Invalid, "the body is truncated: %s", j.quote(err))
	}
	return nil, fail(Unreachable, "%s", j.quote(err))
}

// quote shortens an error that may repeat what the target sent, which may in turn repeat the query.
func (j *job) quote(err error) string {
	text := err.Error()
	if _, query, _ := strings.Cut(j.url, "?"); query != "" {
		text = strings.ReplaceAll(text, query, "…")
	}
	return strings.ToValidUTF8(text[:min(len(text), maxComplaint)], "")
}

func (j *job) get(ctx context.Context, a *answer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, j.url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", j.pool.options.UserAgent)
	response, err := j.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	a.at = time.Now()

	limit := int64(j.pool.options.MaxBytes)
	tooLarge := fail(TooLarge, "the body is over %d MiB", limit>>20)
	switch {
	case response.StatusCode != http.StatusOK:
		return badStatus(response)
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return fail(Invalid, "the answer is an HTML page, not a pprof profile")
	case response.ContentLength > limit:
		return tooLarge
	}
	var body bytes.Buffer
	for {
		const step = 64 << 10
		n, err := body.ReadFrom(io.LimitReader(response.Body, step))
		switch {
		case err != nil || n == 0:
			return err
		case int64(body.Len()) > limit:
			return tooLarge
		case !j.pool.memory.bodies.grow(&a.claim, body.Bytes()):
			return errCrowded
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
