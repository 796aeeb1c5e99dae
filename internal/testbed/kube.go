package testbed

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// KubeAPI lists and watches pods as an API server does, for the node named node.
type KubeAPI struct {
	URL string

	t      testing.TB
	server *httptest.Server

	mu      sync.Mutex
	pods    map[string]json.RawMessage
	changes []string
	// oldest is the first version that can still be watched from.
	oldest, status int
	changed        chan struct{}
	authorization  string
}

// NewKubeAPI serves until the test ends.
func NewKubeAPI(t testing.TB) *KubeAPI {
	k := &KubeAPI{t: t, pods: map[string]json.RawMessage{}, changed: make(chan struct{}), status: http.StatusOK}
	k.server = httptest.NewServer(http.HandlerFunc(k.serve))
	k.URL = k.server.URL
	t.Cleanup(func() {
		k.Answer(http.StatusServiceUnavailable)
		k.server.Close()
	})
	return k
}

// JSON converts YAML, which is shorter to write.
func JSON(t testing.TB, text string) []byte {
	var value any
	require.NoError(t, yaml.Unmarshal([]byte(text), &value))
	data, err := json.Marshal(value)
	require.NoError(t, err)
	return data
}

// Put adds or replaces a pod, given as YAML.
func (k *KubeAPI) Put(uid, pod string) {
	k.change(func() {
		k.pods[uid] = JSON(k.t, pod)
		k.record("MODIFIED", uid)
	})
}

// Delete removes one.
func (k *KubeAPI) Delete(uid string) {
	k.change(func() {
		k.record("DELETED", uid)
		delete(k.pods, uid)
	})
}

func (k *KubeAPI) record(kind, uid string) {
	k.changes = append(k.changes, fmt.Sprintf(`{"type":%q,"object":%s}`, kind, k.pods[uid]))
}

// Forget removes a pod, and with it all history, as a long outage does.
func (k *KubeAPI) Forget(uid string) {
	k.change(func() {
		delete(k.pods, uid)
		k.changes = append(k.changes, "")
		k.oldest = len(k.changes)
	})
}

// Answer sets the status of every request. Any but 200 also cuts the watches.
func (k *KubeAPI) Answer(status int) { k.change(func() { k.status = status }) }

// Authorization is the header of the latest request.
func (k *KubeAPI) Authorization() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.authorization
}

func (k *KubeAPI) change(fn func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	fn()
	close(k.changed)
	k.changed = make(chan struct{})
}

func (k *KubeAPI) serve(w http.ResponseWriter, r *http.Request) {
	k.mu.Lock()
	defer k.mu.Unlock()
	query := r.URL.Query()
	switch k.authorization = r.Header.Get("Authorization"); {
	case r.URL.Path != "/api/v1/pods" || query.Get("fieldSelector") != "spec.nodeName=node":
		w.WriteHeader(http.StatusNotFound)
	case k.status != http.StatusOK:
		w.WriteHeader(k.status)
	case !query.Has("watch"):
		_ = json.NewEncoder(w).Encode(map[string]any{
			"kind": "PodList", "metadata": map[string]string{"resourceVersion": strconv.Itoa(len(k.changes))}, "items": slices.Collect(maps.Values(k.pods)),
		})
	default:
		version, _ := strconv.Atoi(query.Get("resourceVersion"))
		k.watch(w, r, version)
	}
}

func (k *KubeAPI) watch(w http.ResponseWriter, r *http.Request, version int) {
	for k.status == http.StatusOK && r.Context().Err() == nil {
		if version < k.oldest {
			_, _ = fmt.Fprintln(w, `{"type":"ERROR","object":{"kind":"Status","code":410}}`)
			return
		}
		for ; version < len(k.changes); version++ {
			_, _ = fmt.Fprintf(w, "%s\n"+`{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%d"}}}`+"\n", k.changes[version], version+1)
		}
		w.(http.Flusher).Flush()
		changed := k.changed
		k.mu.Unlock()
		select {
		case <-changed:
		case <-r.Context().Done():
		}
		k.mu.Lock()
	}
}
