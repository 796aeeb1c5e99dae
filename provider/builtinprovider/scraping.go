package builtinprovider

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"go.opentelemetry.io/collector/confmap"
)

// targetsVariable lists pprof targets, each as [service=]URL or [service=]host:port.
const targetsVariable = "OTELCOL_PERF_PPROF_TARGETS"

// addScraping gives the listed targets a pipeline of their own, if there are any.
func addScraping(conf *confmap.Conf, list string) error {
	var targets []any
	// The Collector would take a $ for the start of a reference.
	list = strings.ReplaceAll(list, "$", "$$")
	for i, entry := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		target := map[string]any{}
		if service, rest, named := strings.Cut(entry, "="); named && service != "" && !strings.ContainsAny(service, ":/") {
			target["attributes"], entry = map[string]any{"service.name": service}, rest
		}
		bare := !strings.Contains(entry, "://")
		if bare {
			entry = "http://" + entry
		}
		// The text is not repeated, since it may hold a password.
		if u, err := url.Parse(entry); err != nil || u.Hostname() == "" || bare && u.Port() == "" || strings.Contains(u.Host, "=") {
			return fmt.Errorf("%s: entry %d is not [service=]host:port or [service=]URL, as in api=localhost:6060", targetsVariable, i+1)
		}
		target["endpoint"] = entry
		targets = append(targets, target)
	}
	if len(targets) == 0 {
		return nil
	}
	return conf.Merge(confmap.NewFromStringMap(map[string]any{
		"receivers::pprof_scrape::targets": targets,
		// Not cpu: perf already has that of a local program, and Go serves only one CPU profile at a time.
		"receivers::pprof_scrape::profiles": []any{"heap", "goroutine"},
		"processors::cumulative_merge":      nil,
		"service::pipelines::profiles/scrape": map[string]any{
			"receivers": []any{"pprof_scrape"}, "processors": []any{"cumulative_merge"}, "exporters": []any{"pprof"},
		},
	}))
}
