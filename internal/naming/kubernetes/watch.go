package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/apiclient"
)

const (
	// maxPodBytes is twice what the API server takes in one request.
	maxPodBytes = 6 << 20
	// maxPods is far more than a kubelet runs. Pods that have finished stay listed, and count.
	maxPods = 4096

	listTimeout = time.Minute
	watchFor    = 5 * time.Minute
	// rest keeps a server that ends each watch at once from being hammered.
	rest = time.Second
)

// errExpired means that the server no longer has the changes since our version.
var errExpired = errors.New("the watch has expired")

// Watcher follows a node's pods.
type Watcher struct {
	Options Options
	// Changed is given all the pods by UID, whenever one changes in what is kept of it. The map is valid during the call.
	Changed func(map[string]*Pod)
	// Warn is told of a fault in one pod.
	Warn func(error)

	client  *apiclient.Client
	pods    map[string]*Pod
	version string
}

// Watch runs until it fails or ctx ends.
func (w *Watcher) Watch(ctx context.Context) error {
	client, node, err := w.Options.connect()
	if err != nil {
		return err
	}
	defer client.HTTP.CloseIdleConnections()
	w.client = client
	path := "/api/v1/pods?fieldSelector=" + url.QueryEscape("spec.nodeName="+node)
	for err = errExpired; err == nil || errors.Is(err, errExpired); {
		if err != nil {
			if err = w.list(ctx, path); err != nil {
				break
			}
		}
		rested := time.After(rest)
		if err = w.follow(ctx, path); err == nil || errors.Is(err, errExpired) {
			select {
			case <-rested:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
	}
	if apiclient.HasStatus(err, http.StatusForbidden) {
		err = fmt.Errorf("%w: the service account needs list and watch on pods", err)
	}
	return err
}

// list asks for version 0, which the server answers from its cache and not from etcd.
func (w *Watcher) list(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	stream, err := w.client.Stream(ctx, path+"&resourceVersion=0", maxPodBytes)
	if err != nil {
		return err
	}
	defer stream.Close()
	w.pods, w.version = map[string]*Pod{}, ""
	if err := stream.Fields(func(key string) error {
		switch key {
		case "items":
			return stream.Items(func(item []byte) error { w.apply(item, false); return nil })
		case "metadata":
			var metadata struct{ ResourceVersion string }
			defer func() { w.version = metadata.ResourceVersion }()
			return stream.Next(&metadata)
		}
		return stream.Next(&json.RawMessage{})
	}); err != nil {
		return err
	} else if w.version == "" {
		return errors.New("the reply is not a list of pods")
	}
	w.Changed(w.pods)
	return nil
}

// follow returns nil when the server ends the watch.
func (w *Watcher) follow(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, watchFor+apiclient.Timeout)
	defer cancel()
	path += fmt.Sprintf("&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d&resourceVersion=%s", int(watchFor.Seconds()), url.QueryEscape(w.version))
	stream, err := w.client.Stream(ctx, path, maxPodBytes)
	if apiclient.HasStatus(err, http.StatusGone) {
		return errExpired
	} else if err != nil {
		return err
	}
	defer stream.Close()
	for {
		var change struct {
			Type   string
			Object json.RawMessage
		}
		if err := stream.Next(&change); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var object struct {
			Metadata struct{ ResourceVersion string }
			Code     int
		}
		_ = apiclient.Decode(change.Object, &object) // apply reports what is wrong with a pod
		switch w.version = cmp.Or(object.Metadata.ResourceVersion, w.version); {
		case change.Type == "ERROR" && object.Code == http.StatusGone:
			return errExpired
		case change.Type == "ERROR":
			return fmt.Errorf("the watch ended: %w", &apiclient.StatusError{Code: object.Code})
		case change.Type != "BOOKMARK" && w.apply(change.Object, change.Type == "DELETED"):
			w.Changed(w.pods)
		}
	}
}

// apply reports whether anything has changed.
func (w *Watcher) apply(object []byte, deleted bool) bool {
	pod, faults := parsePod(object, w.Options)
	for _, fault := range faults {
		w.Warn(fault)
	}
	if pod == nil {
		return false
	}
	old := w.pods[pod.UID]
	switch {
	case deleted:
		// Its last status can be the only one with the id of a brief container.
		if w.apply(object, false) {
			w.Changed(w.pods)
		}
		delete(w.pods, pod.UID)
	case old == nil && len(w.pods) >= maxPods:
		w.Warn(fmt.Errorf("pod %s has no names, since the node has over %d pods", pod.Name, maxPods))
		return false
	default:
		w.pods[pod.UID] = pod
	}
	return deleted || !reflect.DeepEqual(old, pod)
}
