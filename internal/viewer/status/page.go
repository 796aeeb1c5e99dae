package status

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

//go:embed page.html
var source string

// page is parsed on first use, since most agents are never looked at.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("status").Funcs(template.FuncMap{
		"percent":    func(share *float64) string { return format("%.0f%%", share, 100) },
		"number":     func(value *float64) string { return format("%.2f", value, 1) },
		"bytes":      formatBytes,
		"over":       func(value *float64, limit float64) bool { return value != nil && *value > limit },
		"under":      func(value *float64, limit float64) bool { return value != nil && *value < limit },
		"above":      isAbove,
		"ago":        ago,
		"where":      where,
		"identity":   identity,
		"flame":      flameLink,
		"scrapeLink": scrapeLink,
	}).Parse(source))
})

// unknown stands for a figure that was not measured.
const unknown = "–"

func format(layout string, value *float64, scale float64) string {
	if value == nil {
		return unknown
	}
	return fmt.Sprintf(layout, *value*scale)
}

func formatBytes(bytes *float64) string {
	if bytes == nil {
		return unknown
	}
	value, units := *bytes, []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for value >= 1024 && len(units) > 1 {
		value, units = value/1024, units[1:]
	}
	if value >= 100 {
		return fmt.Sprintf("%.0f %s", value, units[0])
	}
	return strconv.FormatFloat(value, 'g', 3, 64) + " " + units[0]
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "none yet"
	}
	return time.Since(t).Round(time.Second).String() + " ago"
}

// where tells a producer from others of its service, in words that a person knows.
func where(labels map[string]string) string {
	if pod := labels["k8s.pod.name"]; pod != "" {
		place := labels["k8s.namespace.name"] + "/" + pod
		if container := labels["k8s.container.name"]; container != "" {
			place += "/" + container
		}
		return place
	}
	return cmp.Or(labels["container.name"], labels["pprof.endpoint"], labels["cgroup.path"], labels["host.name"])
}

// isAbove reports whether one cgroup contains another. On a hybrid host, a target's own limit can be at an unrelated path.
func isAbove(parent, child string) bool {
	return parent != "" && parent != child && strings.HasPrefix(child, strings.TrimSuffix(parent, "/")+"/")
}

// identity is the same for a target and its faults, whose labels are shortened.
func identity(labels map[string]string) string {
	return shorten(cmp.Or(labels["service.instance.id"], labels["pprof.endpoint"], labels["cgroup.path"]))
}

// pageData is what the template draws.
type pageData struct {
	Report
	HasViewer bool
}

// FaultsOf returns the faults of the target with these labels.
func (p pageData) FaultsOf(labels map[string]string) (faults []Fault) {
	id := identity(labels)
	for _, fault := range p.Faults {
		if id != "" && identity(fault.Labels) == id {
			faults = append(faults, fault)
		}
	}
	return faults
}

// Handle adds /status and /status.json. With a viewer at the root, the page links to it.
func Handle(mux *http.ServeMux, hasViewer bool) {
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = page().Execute(w, pageData{Current(), hasViewer}) // fails only once the client is gone
	})
	mux.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(Current())
	})
}
