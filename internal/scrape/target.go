package scrape

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// Target is a process that serves profiles.
type Target struct {
	Endpoint *url.URL
	// Attributes are those of its resource.
	Attributes map[string]string
	// OwnHost is set if the configuration gave host.name, which then is never the perf receiver's.
	OwnHost bool
	// InPod is set for a container of one of this node's pods.
	InPod    bool
	Profiles []Profile
	// Client carries its credentials, if it is given any.
	Client *http.Client
	// Timeout bounds one scrape, beyond the time that the target is asked to profile for.
	Timeout time.Duration
}

// key is equal for targets that are scraped alike.
func (t *Target) key() string {
	return fmt.Sprintf("%q %q %#v %v", t.Endpoint, t.Attributes, t.Profiles, t.Timeout)
}

// Profile is one thing to ask of a target.
type Profile struct {
	// Name becomes profile.name.
	Name string
	// Path is below the endpoint, and may have a query.
	Path string
	// Window asks the target to profile for an interval, and again as soon as it has.
	Window bool
	// Temporality is cumulative, delta or gauge. If it is empty, each answer decides.
	Temporality string
}

// request returns the URL to get, and how long the target will take on purpose.
func (p Profile) request(endpoint *url.URL, interval time.Duration) (string, time.Duration) {
	path, rawQuery, _ := strings.Cut(p.Path, "?")
	query, _ := url.ParseQuery(rawQuery)
	if p.Window && !query.Has("seconds") {
		query.Set("seconds", strconv.Itoa(max(1, int(interval/time.Second))))
	}
	seconds, _ := strconv.ParseUint(query.Get("seconds"), 10, 16)
	u := endpoint.JoinPath(path)
	u.RawQuery = query.Encode()
	return u.String(), time.Duration(seconds) * time.Second
}

// temporality judges one sample type of an answer. window is how long the target was asked to profile for.
func (p Profile) temporality(t otlpprofile.ValueType, window time.Duration, hasDuration bool) string {
	switch {
	case p.Temporality == "" && window > 0: // With ?seconds=, Go subtracts its gauges too.
		return otlpprofile.Delta
	case strings.HasPrefix(t.Type, "inuse_") || t.Type == "goroutine":
		return otlpprofile.Gauge
	case p.Temporality != "":
		return p.Temporality
	case otlpprofile.IsGaugeType(t.Type) || t.Type == "objects" || t.Type == "space": // The last two are V8's live heap.
		return otlpprofile.Gauge
	case hasDuration:
		return otlpprofile.Delta
	case slices.Contains(otlpprofile.GoCumulativeTypes(), t):
		return otlpprofile.Cumulative
	}
	return otlpprofile.Gauge
}
