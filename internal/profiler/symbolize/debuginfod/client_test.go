//go:build linux

package debuginfod

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type watched struct {
	*Client
	t        *testing.T
	outcomes sync.Map
}

func start(t *testing.T, options Options) *watched {
	w := &watched{t: t}
	options.Done = func(id string, outcome Outcome, _ error) { w.outcomes.Store(id, outcome) }
	var err error
	w.Client, err = Start(options)
	require.NoError(t, err)
	t.Cleanup(w.Close)
	return w
}

// want asks for a file, and waits for what comes of it.
func (w *watched) want(id string) any {
	assert.False(w.t, w.Has(id))
	testbed.WaitFor(w.t, "the download to end", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return !w.pending[id]
	})
	outcome, _ := w.outcomes.LoadAndDelete(id)
	return outcome
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func list(t *testing.T, directory string) (names []string) {
	entries, err := os.ReadDir(directory)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

const anID = "0123456789abcdef"

func debugFile(t *testing.T) []byte {
	data, err := os.ReadFile(testbed.CWorkload(t, "loop", "-g", "-Wl,--build-id=0x"+anID))
	require.NoError(t, err)
	return data
}

func TestAFileComesFromTheFirstServerThatHasItAndOutlivesTheClient(t *testing.T) {
	served, directory := t.TempDir(), filepath.Join(t.TempDir(), "new")
	programs := []string{testbed.CWorkload(t, "first", "-g"), testbed.CWorkload(t, "second", "-g")}
	testbed.Run(t, "dwz", append([]string{"-m", served + "/common.debug"}, programs...)...)
	testbed.SplitDebug(t, programs[0], served+"/first.debug")
	id, common := testbed.BuildID(t, programs[0]), testbed.BuildID(t, served+"/common.debug")
	c := start(t, Options{Servers: []string{serve(t, http.NotFound), testbed.Debuginfod(t, served, id, common) + "/"}, Directory: directory, MaxBytes: 1 << 20})
	assert.Equal(t, Fetched, c.want(id))
	assert.Equal(t, NotFound, c.want(anID))
	c.Close()
	for _, path := range []string{directory, c.disk.path(id)} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, "other users can read %s", path)
	}

	c = start(t, Options{Directory: directory, MaxBytes: 1 << 20})
	require.True(t, c.Has(id))
	file, err := c.Open(id)
	require.NoError(t, err)
	assert.True(t, file.HasDWARF())
	assert.Equal(t, common, file.Supplement.BuildIDs.GNU)
	require.NoError(t, file.Close())

	require.NoError(t, os.Truncate(c.disk.path(id), 10))
	_, err = c.Open(id)
	assert.ErrorContains(t, err, "has been lost")
	assert.False(t, c.Has(id))
}

func TestABadAnswerLeavesNothingAndIsNotAskedForAgain(t *testing.T) {
	data := debugFile(t)
	for name, c := range map[string]struct {
		want   Outcome
		answer http.HandlerFunc
	}{
		"missing":       {NotFound, http.NotFound},
		"error":         {Failed, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }},
		"not ELF":       {Invalid, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 100)) }},
		"another build": {Invalid, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }},
		"cut short":     {Failed, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "100") }},
		"enormous":      {TooLarge, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "1000000000000") }},
		"silent":        {Failed, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }},
		"endless": {TooLarge, func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(data)
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			options := Options{Servers: []string{serve(t, c.answer)}, Directory: t.TempDir(), MaxBytes: 1 << 20}
			if name == "silent" {
				options.Timeout = 50 * time.Millisecond
			}
			client := start(t, options)
			assert.Equal(t, c.want, client.want("abcd"))
			assert.Nil(t, client.want("abcd"))
			assert.Nil(t, client.want("../abcd"))
			assert.Empty(t, list(t, options.Directory))
			assert.Zero(t, client.disk.bytes)
		})
	}
}

func TestTheDirectoryKeepsWhatIsInUseWithinItsLimit(t *testing.T) {
	data, directory := debugFile(t), t.TempDir()
	for _, name := range []string{"notes.debug", partialPrefix + "1"} {
		require.NoError(t, os.WriteFile(filepath.Join(directory, name), nil, 0o600))
	}
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		last := strings.Split(r.URL.Path, "/")[2][15] - '0'
		_, _ = w.Write(bytes.Replace(data, []byte("\x89\xab\xcd\xef"), []byte{0x89, 0xab, 0xcd, 0xe0 + last}, 1))
	})
	c := start(t, Options{Servers: []string{server}, Directory: directory, MaxBytes: int64(3 * len(data))})
	id := func(i int) string { return fmt.Sprint(anID[:15], i) }
	for i := range 6 {
		require.Equal(t, Fetched, c.want(id(i)))
		require.True(t, c.Has(id(0)))
	}
	assert.Equal(t, []string{id(0) + ".debug", id(4) + ".debug", id(5) + ".debug", "notes.debug"}, list(t, directory))
	assert.Nil(t, c.want(id(1)), "what has just made room is not fetched again")
}

func TestAServerThatHangsHoldsUpNeitherAskingNorClosing(t *testing.T) {
	var requests atomic.Int32
	server := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		<-r.Context().Done()
	})
	c := start(t, Options{Servers: []string{server}, Directory: t.TempDir(), MaxBytes: 1 << 20})
	for i := range workers + maxQueued + 1 {
		assert.False(t, c.Has(fmt.Sprintf("%04x", i)))
	}
	testbed.WaitFor(t, "the requests", func() bool { return requests.Load() >= workers })
	c.Close()
	assert.EqualValues(t, workers, requests.Load())
	full := 0
	for _, outcome := range c.outcomes.Range {
		assert.Equal(t, QueueFull, outcome)
		full++
	}
	assert.Positive(t, full)
}
