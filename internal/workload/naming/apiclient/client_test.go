package apiclient

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serving(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	server.Client().CheckRedirect = NoRedirects
	return &Client{HTTP: server.Client(), Endpoint: strings.Replace(server.URL, "//", "//user:hunter2@", 1) + "/"}
}

func TestAnErrorNamesItsCauseAndRepeatsNoText(t *testing.T) {
	replies := map[string]string{"/html": "<hunter2>", "/type": `{"N":"hunter2"}`, "/cut": `{"N":1,"hunter2`, "/large": `"` + strings.Repeat("hunter2", 100)}
	c := serving(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/hunter2", http.StatusTemporaryRedirect)
		}
		_, _ = io.WriteString(w, replies[r.URL.Path])
	})
	for path, want := range map[string]string{
		"/html": "not JSON at byte 1", "/type": `the field "N" has the wrong type`, "/cut": "unexpected EOF",
		"/large": "the reply is too large: over 100 bytes", "/moved": "307 Temporary Redirect",
	} {
		assert.EqualError(t, c.Get(t.Context(), path+"?token=hunter2", 100, &struct{ N int }{}), "GET "+path+": "+want)
	}
}

func TestAServerThatNeverAnswersIsGivenUpOn(t *testing.T) {
	c := serving(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err := c.open(t.Context(), "/", 100, 10*time.Millisecond)
	assert.EqualError(t, err, "GET /: no answer in 10ms")
}

func TestTheLimitIsForEachItemOfAList(t *testing.T) {
	var list []string
	c := serving(t, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{"items": list})
	})
	rapid.Check(t, func(t *rapid.T) {
		list = rapid.SliceOf(rapid.StringN(0, 8, 8)).Draw(t, "list")
		stream, err := c.Stream(t.Context(), "/", 64)
		require.NoError(t, err)
		defer stream.Close()
		got := []string{}
		require.NoError(t, stream.Fields(func(string) error {
			return stream.Items(func(item []byte) error {
				got = append(got, "")
				return Decode(item, &got[len(got)-1])
			})
		}))
		require.Equal(t, append([]string{}, list...), got)
	})
}
