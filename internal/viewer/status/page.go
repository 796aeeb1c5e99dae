package status

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"sync"
	"time"
)

//go:embed page.html
var source string

// page is parsed on first use, since most agents are never looked at.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("status").Funcs(template.FuncMap{
		"percent": func(share *float64) string { return format("%.0f%%", share, 100) },
		"number":  func(value *float64) string { return format("%.2f", value, 1) },
		"over":    func(value *float64, limit float64) bool { return value != nil && *value > limit },
		"under":   func(value *float64, limit float64) bool { return value != nil && *value < limit },
		"ago": func(t time.Time) string {
			if t.IsZero() {
				return "none yet"
			}
			return time.Since(t).Round(time.Second).String() + " ago"
		},
		"where": func(labels map[string]string) string {
			if pod := labels["k8s.pod.name"]; pod != "" {
				return labels["k8s.namespace.name"] + "/" + pod + "/" + labels["k8s.container.name"]
			}
			return cmp.Or(labels["container.name"], labels["pprof.endpoint"], labels["cgroup.path"])
		},
		"flame": func(labels map[string]string) string {
			return "./?" + url.Values{"service.instance.id": {labels["service.instance.id"]}}.Encode() + "#view=flame"
		},
	}).Parse(source))
})

func format(layout string, value *float64, scale float64) string {
	if value == nil {
		return "–"
	}
	return fmt.Sprintf(layout, *value*scale)
}

// Handle adds /status and /status.json. With a viewer at the root, the page links to it.
func Handle(mux *http.ServeMux, hasViewer bool) {
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = page().Execute(w, struct { // fails only once the client is gone
			Report
			HasViewer bool
		}{Current(), hasViewer})
	})
	mux.HandleFunc("GET /status.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(Current())
	})
}
