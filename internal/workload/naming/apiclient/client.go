// Package apiclient gets JSON from an orchestrator's API, within limits of size
// and of time. Its errors never hold a reply's text or a credential, since a
// reply can have tasks' command lines and environments in it.
package apiclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Timeout bounds a Get, and the wait for a Stream's headers.
const Timeout = 10 * time.Second

// Client asks one server. It is safe for concurrent use.
type Client struct {
	// HTTP should not follow redirects if it carries credentials: see NoRedirects.
	HTTP *http.Client
	// Endpoint is the URL that paths are added to.
	Endpoint string
	// Authorize, if set, adds credentials to each request.
	Authorize func(http.Header) error
}

// NoRedirects is a CheckRedirect that makes a redirect a StatusError.
func NoRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// StatusError is a reply other than 200.
type StatusError struct {
	Code int
	// Location is where a redirect points.
	Location string
}

func (e *StatusError) Error() string { return fmt.Sprintf("%d %s", e.Code, http.StatusText(e.Code)) }

// HasStatus reports whether err is a reply with this code.
func HasStatus(err error, code int) bool {
	var status *StatusError
	return errors.As(err, &status) && status.Code == code
}

// ErrTooLarge is a reply, or one value of a stream, that passed its limit.
var ErrTooLarge = errors.New("the reply is too large")

// Get decodes a whole reply of up to limit bytes.
func (c *Client) Get(ctx context.Context, path string, limit int64, into any) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	stream, err := c.Stream(ctx, path, limit)
	if err != nil {
		return err
	}
	defer stream.Close()
	return stream.Next(into)
}

// Stream is a reply that holds any number of JSON values.
type Stream struct {
	Header http.Header

	path    string
	body    io.ReadCloser
	cancel  context.CancelFunc
	decoder *json.Decoder
	// left is what the current value may still take, of limit.
	limit, left int64
}

// Stream starts a reply that lasts as long as ctx, and whose values each have up to limit bytes.
func (c *Client) Stream(ctx context.Context, path string, limit int64) (*Stream, error) {
	return c.open(ctx, path, limit, Timeout)
}

// Await is Stream for a server that holds its headers back until it has news.
func (c *Client) Await(ctx context.Context, path string, limit int64, hold time.Duration) (*Stream, error) {
	return c.open(ctx, path, limit, hold+Timeout)
}

func (c *Client) open(ctx context.Context, path string, limit int64, timeout time.Duration) (_ *Stream, err error) {
	ctx, cancel := context.WithCancel(ctx)
	s := &Stream{cancel: cancel, limit: limit}
	s.path, _, _ = strings.Cut(path, "?")
	timer := time.AfterFunc(timeout, cancel)
	defer func() {
		if !timer.Stop() {
			err = fmt.Errorf("no answer in %v", timeout)
		}
		if err != nil {
			s.Close()
			err = fmt.Errorf("GET %s: %w", s.path, err)
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(c.Endpoint, "/")+path, http.NoBody)
	if err != nil {
		return nil, errors.New("the endpoint is not a URL")
	}
	if request.Header.Set("Accept", "application/json"); c.Authorize != nil {
		if err := c.Authorize(request.Header); err != nil {
			return nil, err
		}
	}
	response, err := c.HTTP.Do(request) //nolint:bodyclose // Close does
	if withURL := (*url.Error)(nil); errors.As(err, &withURL) {
		return nil, withURL.Err
	} else if err != nil {
		return nil, err
	}
	if s.body, s.Header = response.Body, response.Header; response.StatusCode != http.StatusOK {
		return nil, &StatusError{Code: response.StatusCode, Location: response.Header.Get("Location")}
	}
	s.decoder = json.NewDecoder((*limited)(s))
	return s, nil
}

// Next decodes the next value. At the end of the reply it gives an error that is io.EOF.
func (s *Stream) Next(into any) error {
	s.left = s.limit
	if err := s.decoder.Decode(into); err != nil {
		return fmt.Errorf("GET %s: %w", s.path, withoutText(err))
	}
	return nil
}

// Close ends the request.
func (s *Stream) Close() {
	if s.body != nil {
		_ = s.body.Close() // nothing more is wanted of it
	}
	s.cancel()
}

type limited Stream

func (l *limited) Read(p []byte) (int, error) {
	if l.left <= 0 {
		return 0, fmt.Errorf("%w: over %d bytes", ErrTooLarge, l.limit)
	}
	n, err := l.body.Read(p[:min(int64(len(p)), l.left)])
	l.left -= int64(n)
	return n, err
}

// Decode is json.Unmarshal for one item of a reply, with errors like Get's.
func Decode(data []byte, into any) error { return withoutText(json.Unmarshal(data, into)) }

// IsMismatch reports whether an error is only a field of the wrong type. The other fields have then been decoded.
func IsMismatch(err error) bool { return errors.Is(err, errMismatch) }

var errMismatch = errors.New("has the wrong type")

func withoutText(err error) error {
	if syntax := (*json.SyntaxError)(nil); errors.As(err, &syntax) {
		return fmt.Errorf("not JSON at byte %d", syntax.Offset)
	} else if mismatch := (*json.UnmarshalTypeError)(nil); errors.As(err, &mismatch) {
		return fmt.Errorf("the field %q %w", mismatch.Field, errMismatch)
	}
	return err
}
