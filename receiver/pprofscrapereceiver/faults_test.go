package pprofscrapereceiver

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.uber.org/zap/zaptest/observer"
)

func isFailure(entry observer.LoggedEntry) bool { return entry.Message == "Scrape failed" }

func TestABadAnswerCostsThatScrapeAlone(t *testing.T) {
	t.Parallel()
	var bomb, wide bytes.Buffer
	zipper := gzip.NewWriter(&bomb)
	_, _ = zipper.Write(make([]byte, 64<<20))
	require.NoError(t, zipper.Close())
	require.NoError(t, (&profile.Profile{
		SampleType: []*profile.ValueType{{}}, Sample: slices.Repeat([]*profile.Sample{{Value: []int64{1}}}, 200_000),
	}).Write(&wide))
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	body := func(data []byte, headers ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			for pair := range slices.Chunk(headers, 2) {
				w.Header().Set(pair[0], pair[1])
			}
			_, _ = w.Write(data)
		}
	}
	cases := map[string]struct {
		answer         http.HandlerFunc
		outcome, cause string
	}{
		"html":      {body([]byte("<!DOCTYPE html><p>Sign in")), "invalid", "an HTML page"},
		"text":      {body([]byte("heap profile: 1: 2 [3: 4] @ heap/1048576")), "invalid", "text/plain"},
		"empty":     {body(nil), "invalid", "no sample type"},
		"cut":       {body(heap(5)[:30]), "invalid", "truncated gzip"},
		"cut-http":  {body(heap(5), "Content-Length", "9999"), "invalid", "the body is truncated"},
		"bomb":      {body(bomb.Bytes()), "too_large", "too large once inflated: over 1 MiB"},
		"bomb-http": {body(bomb.Bytes(), "Content-Encoding", "gzip"), "too_large", "the body is over 1 MiB"},
		"announced": {body(nil, "Content-Length", "2000000"), "too_large", "the body is over 1 MiB"},
		"many-tiny": {body(wide.Bytes()), "too_large", "too large once decoded: over 8 MiB"},
		"redirect":  {http.RedirectHandler(elsewhere, http.StatusFound).ServeHTTP, "redirected", "another host"},
		"hangs-up":  {func(w http.ResponseWriter, _ *http.Request) { hangUp(w) }, "unreachable", "malformed HTTP"},
		"echo": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/%zz?"+r.URL.RawQuery)
			w.WriteHeader(http.StatusFound)
		}, "unreachable", "Location"},
		"forbidden":  {func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "bad token sesame", http.StatusForbidden) }, "bad_status", "status 403 Forbidden"},
		"never-ends": {dribble, "timeout", "no complete answer within 3s"},
		"in-use": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Go-Pprof", "1")
			http.Error(w, "already\nin use", http.StatusInternalServerError)
		}, "bad_status", `status 500: "already\nin use"`},
	}
	agents, urls := map[string]*agent{}, map[string]string{}
	for name, c := range cases {
		var requests atomic.Int64
		urls[name] = serve(t, func(w http.ResponseWriter, r *http.Request) {
			if n := requests.Add(1); n == 2 || n == 3 {
				c.answer(w, r)
			} else {
				_, _ = w.Write(heap(1000 * n))
			}
		})
		agents[name] = (&agent{merge: true}).start(t, fmt.Sprintf(`{collection_interval: 1s, max_size_mib: 1, profiles: [{name: heap, path: "/heap?token=sesame"}], targets: [{endpoint: %q, timeout: 3s}]}`,
			strings.Replace(urls[name], "//", "//sesame:sesame@", 1)))
	}
	for name, c := range cases {
		a := agents[name]
		assert.EqualValues(t, 3000, a.await(1, "heap", "alloc_space")[0].byLeaf[""], name)
		a.awaitUp(urls[name], 1)
		failed, _ := a.metric("scrapes", "outcome", c.outcome)
		assert.EqualValues(t, 2, failed, name)
		lines := a.logs.Filter(isFailure).All()
		require.Len(t, lines, 1, name)
		fields := lines[0].ContextMap()
		assert.Equal(t, []any{urls[name], "heap"}, []any{fields["target"], fields["profile"]})
		assert.Contains(t, fields["error"], c.cause)
		assert.NotContains(t, fmt.Sprint(fields), "sesame")
	}
}

func hangUp(w http.ResponseWriter) {
	if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_, _ = connection.Write([]byte("SSH-2.0\r\n"))
		_ = connection.Close()
	}
}

func dribble(w http.ResponseWriter, r *http.Request) {
	_, _ = w.Write(heap(1)[:5])
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func TestARedirectOnTheSameHostIsFollowedButNotForever(t *testing.T) {
	t.Parallel()
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/moved":
			_, _ = w.Write(heap(1))
		case strings.HasPrefix(r.URL.Path, "/loop"):
			http.Redirect(w, r, "/loop", http.StatusFound)
		default:
			http.Redirect(w, r, "/moved", http.StatusFound)
		}
	})
	a := new(agent).start(t, fmt.Sprintf(`{collection_interval: 1s, profiles: [heap], targets: [{endpoint: %q}, {endpoint: "%[1]s/loop"}]}`, url))
	a.awaitUp(url, 1)
	a.awaitUp(url+"/loop", 0)
}

func TestAFailedExportIsCountedAndItsDeltaComesLater(t *testing.T) {
	t.Parallel()
	var requests, exports atomic.Int64
	url := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(heap(requests.Add(1))) })
	a := &agent{t: t, merge: true}
	a.run(fmt.Sprintf(`{collection_interval: 1s, profiles: [heap], targets: [{endpoint: %q}]}`, url), func(ctx context.Context, pd pprofile.Profiles) error {
		if exports.Add(1) == 1 {
			return errors.New("the disk is full")
		}
		return a.consume(ctx, pd)
	})
	out := a.await(2, "heap", "alloc_space")
	assert.Equal(t, []int64{1, 1}, []int64{out[0].byLeaf[""], out[1].byLeaf[""]})
	assert.Equal(t, out[0].end, out[1].start)
	failed, _ := a.metric("scrapes", "outcome", "export_failed")
	assert.EqualValues(t, 1, failed)
}
