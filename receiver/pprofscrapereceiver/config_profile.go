package pprofscrapereceiver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/scrape"
	"github.com/otelcol-perf/otelcol-perf/internal/support/configkeys"
)

const pprofPath = "/debug/pprof"

var knownProfiles = map[string]scrape.Profile{
	"cpu":          {Name: "cpu", Path: "profile", Window: true},
	"heap":         {Name: "heap", Path: "heap"},
	"allocs":       {Name: "allocs", Path: "allocs"},
	"goroutine":    {Name: "goroutine", Path: "goroutine"},
	"block":        {Name: "block", Path: "block"},
	"mutex":        {Name: "mutex", Path: "mutex"},
	"threadcreate": {Name: "threadcreate", Path: "threadcreate"},
	"delta_heap":   {Name: "heap", Path: "delta_heap"},
	"delta_block":  {Name: "block", Path: "delta_block"},
	"delta_mutex":  {Name: "mutex", Path: "delta_mutex"},
}

// ProfileConfig is one thing to ask of a target. A name alone can stand for it.
type ProfileConfig struct {
	// Name is a known profile, or any name if there is a Path.
	Name string `mapstructure:"name"`
	// Path is below the target's endpoint, and may have a query.
	Path string `mapstructure:"path"`
	// Window asks for ?seconds= of an interval, and again as soon as that ends. It is always so for cpu.
	Window bool `mapstructure:"window"`
	// Temporality is cumulative, delta or gauge. By default it is told from each answer.
	Temporality string `mapstructure:"temporality"`

	_ struct{}
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *ProfileConfig) UnmarshalText(name []byte) error {
	*c = ProfileConfig{Name: strings.TrimSpace(string(name))}
	return nil
}

// Unmarshal implements confmap.Unmarshaler.
func (c *ProfileConfig) Unmarshal(conf *confmap.Conf) error {
	*c = ProfileConfig{}
	return configkeys.Unmarshal(conf, c)
}

func (c *ProfileConfig) resolve() (scrape.Profile, error) {
	known, isKnown := knownProfiles[strings.ToLower(c.Name)]
	p := scrape.Profile{
		Name: cmp.Or(known.Name, c.Name), Path: cmp.Or(c.Path, pprofPath+"/"+known.Path),
		Window: c.Window || known.Window, Temporality: strings.ToLower(c.Temporality),
	}
	u, err := url.Parse(p.Path)
	switch {
	case c.Name == "" || !isKnown && c.Path == "":
		return p, fmt.Errorf("name: %q is unknown: give one of %s, or any name with a path", c.Name, strings.Join(slices.Sorted(maps.Keys(knownProfiles)), ", "))
	case err != nil || !strings.HasPrefix(p.Path, "/") || u.Host != "" || u.Fragment != "":
		return p, errors.New("path: not a path below the endpoint, such as /debug/pprof/heap?gc=1")
	case !slices.Contains([]string{"", otlpprofile.Cumulative, otlpprofile.Delta, otlpprofile.Gauge}, p.Temporality):
		return p, fmt.Errorf("temporality: %q is not cumulative, delta or gauge", p.Temporality)
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return p, fmt.Errorf("path: %w", err)
	}
	if seconds, _ := strconv.Atoi(query.Get("seconds")); query.Has("seconds") && (seconds < 1 || seconds > 3600) {
		return p, errors.New("path: seconds is not a whole number from 1 to 3600")
	}
	// godeltaprof's answers look just like the runtime's.
	if strings.HasPrefix(path.Base(u.Path), "delta_") || strings.HasPrefix(known.Path, "delta_") {
		p.Temporality = cmp.Or(p.Temporality, otlpprofile.Delta)
	}
	return p, nil
}

// contents names what a profile holds. Go serves the heap profile under two names.
func contents(p scrape.Profile) string {
	if p.Name == "allocs" {
		return "heap"
	}
	return p.Name
}

func resolveProfiles(configs []ProfileConfig) (profiles []scrape.Profile, err error) {
	if len(configs) == 0 {
		return nil, errors.New("profiles: nothing would be scraped: list one, or leave the key out")
	}
	for i, config := range configs {
		p, err := config.resolve()
		if err != nil {
			return nil, fmt.Errorf("profiles[%d]::%w", i, err)
		}
		if slices.ContainsFunc(profiles, func(o scrape.Profile) bool { return contents(o) == contents(p) }) {
			return nil, fmt.Errorf("profiles[%d]: an earlier entry is also the %s profile, which would count twice: keep one", i, contents(p))
		}
		profiles = append(profiles, p)
	}
	return profiles, nil
}
