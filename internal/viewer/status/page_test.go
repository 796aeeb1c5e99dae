package status

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/browser"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/web"
)

const (
	longName = "checkout-recommendation-ranking-experiment-canary-europe-west4"
	podPath  = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0b6f3c1e_58a4_4a0f_9d3e_7c2b1a9f8e6d.slice"
)

// statusPage is the page in a browser, with a report that the test can change.
type statusPage struct {
	*browser.Tab
	t *testing.T
	// instead answers for the page while it is set, as a proxy would.
	instead atomic.Pointer[http.HandlerFunc]

	mu     sync.Mutex
	report Report
}

func labelsOf(name string) map[string]string {
	return map[string]string{"service.name": name, "service.instance.id": "id-" + name, "cgroup.path": "/system.slice/" + name + ".service"}
}

// busyNode has long names, and every kind of line that the page can draw.
func busyNode() Report {
	now := time.Now()
	pod := map[string]string{
		"service.name": longName, "service.instance.id": "id-pod", "k8s.namespace.name": "storefront-production",
		"k8s.pod.name": longName + "-7d9f8c6b5d-x2x4z", "k8s.container.name": "server",
		"cgroup.path": podPath + "/cri-containerd-" + strings.Repeat("5e", 32) + ".scope",
	}
	api := map[string]string{"service.name": "api", "service.instance.id": "api[1]", "pprof.endpoint": "http://10.0.0.7:6060"}
	gone := map[string]string{"service.name": longName, "service.instance.id": "id-gone", "pprof.endpoint": "http://" + longName + ".svc.cluster.local:6060"}
	r := Report{
		Notes: []string{"perf gets no names from docker, so new targets have only their ids. The log has the cause."},
		Faults: []Fault{
			{Component: "pprof", Labels: api, Reason: "too_many_types", Detail: "Its profile of type invented_63 was refused.", Count: 12345, Last: now},
			{Component: "pprof", Labels: map[string]string{"host.name": "node-7"}, Reason: "labels", Detail: strings.Repeat("x", 200), Count: 1, Last: now},
		},
		Targets: []Target{{
			Labels: pod, Samplers: []string{"cpu-clock at 19 Hz", "off-cpu at 19 Hz"}, LastProfile: now.Add(-754 * time.Second), CompleteStacks: new(0.5),
			Runtimes: []Runtime{{Name: "Node.js", Lack: "start it with --perf-basic-prof --interpreted-frames-native-stack"}},
			Vitals: Vitals{
				CPU: new(112.5), CPULimit: new(128.0), CPULimitCgroup: podPath, MemoryLimit: new(1536.0 * (1 << 20)), MemoryLimitCgroup: "/kubepods.slice",
				Throttled: new(1.0), CPUPressure: new(1.0), MemoryPressure: new(0.0), IOPressure: new(0.02), InstructionsPerCycle: new(1.25), Coverage: new(1.01),
			},
		}},
		ScrapeTargets: []ScrapeTarget{
			{Labels: api, Up: true, Scrapes: []Scrape{
				{Profile: "goroutine", Outcome: "ok", Time: now}, {Profile: "heap", Outcome: "ok", Time: now},
			}},
			{Labels: gone, Scrapes: []Scrape{{Profile: "heap", Outcome: "unreachable", Time: now, Error: "dial tcp 10.0.0.8:6060: connect: connection refused"}}},
		},
	}
	for i := range 20 {
		labels := labelsOf(fmt.Sprintf("worker%02d", i))
		r.Targets = append(r.Targets, Target{Labels: labels, Samplers: []string{"cpu-clock at 19 Hz"}, LastProfile: now, Vitals: Vitals{
			CPU: new(1 - float64(i)/100), MemoryLimit: new(512.0 * (1 << 20)), MemoryLimitCgroup: labels["cgroup.path"],
		}})
	}
	return r
}

func openPage(t *testing.T) *statusPage {
	p := &statusPage{t: t, report: busyNode()}
	t.Cleanup(Register(func(r *Report) {
		p.mu.Lock()
		defer p.mu.Unlock()
		r.Notes, r.Faults = append(r.Notes, p.report.Notes...), append(r.Faults, p.report.Faults...)
		r.Targets, r.ScrapeTargets = append(r.Targets, p.report.Targets...), append(r.ScrapeTargets, p.report.ScrapeTargets...)
	}))
	mux := http.NewServeMux()
	Handle(mux, true)
	web.HandleTheme(mux)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'")
		if instead := p.instead.Load(); instead != nil {
			(*instead)(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p.Tab = browser.New(t)
	p.Open(server.URL + "/status")
	return p
}

func (p *statusPage) change(change func(*Report)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.report)
}

// await has the page update, as when its tab is shown again, until an element shows a text.
func (p *statusPage) await(selector, text string) {
	p.t.Helper()
	testbed.WaitFor(p.t, selector+" with "+text, func() bool {
		p.is(`document.dispatchEvent(new Event("visibilitychange"))`)
		return strings.Contains(p.Text(selector), text)
	})
}

func (p *statusPage) is(script string) bool { return browser.Eval[bool](p.Tab, "%s", script) }

func (p *statusPage) number(script string) float64 { return browser.Eval[float64](p.Tab, "%s", script) }

func (p *statusPage) texts(script string) []string {
	return browser.Eval[[]string](p.Tab, "%s", script)
}

func (p *statusPage) names() []string {
	return p.texts(`[...document.querySelectorAll("#targets b")].map((e) => e.innerText)`)
}

func row(name string) string { return `tr[data-key$="id-` + name + `"]` }

func TestThePageUpdatesItselfAroundTheReader(t *testing.T) {
	p := openPage(t)
	p.Click(row("worker10")+" summary", "")
	browser.Eval[bool](p.Tab, `getSelection().selectAllChildren(document.querySelector(%q)), true`, row("worker10")+" [data-label=Cores]")
	position := fmt.Sprintf("document.querySelector(%q).getBoundingClientRect().y", row("worker10"))
	before, order := p.number(position), p.names()
	assert.Positive(t, p.number("scrollY"))

	p.change(func(r *Report) {
		r.Targets[11].CPU, r.Targets[12].CPU = new(300.0), new(200.0)
		r.Targets = append(r.Targets[:20], Target{Labels: labelsOf("new"), Vitals: Vitals{CPU: new(400.0)}})
		r.Notes, r.Faults = append(r.Notes, "Another note."), nil
	})
	testbed.WaitFor(t, "an update that nobody asked for", func() bool { return strings.Contains(p.Text(row("worker11")), "200.00") })
	assert.Equal(t, []string{"0.90"}, p.texts("[String(getSelection()).trim()]"))
	assert.Contains(t, p.Text(row("worker10")+" details[open]"), "id-worker10")
	assert.True(t, p.is(`document.activeElement.matches("details[open] summary")`))
	assert.InDelta(t, before, p.number(position), 1)
	assert.Equal(t, append(order[:20], "new"), p.names(), "rows that are in use stay in their places")
	assert.Empty(t, p.Text("#faults"))

	p.Click(row("worker10")+" summary", "")
	p.Click("h2", "Targets")
	p.await("#targets tbody tr", "400.00")
	assert.Equal(t, []string{"new", "worker10", "worker11", longName, "worker00"}, p.names()[:5])
	assert.Contains(t, p.Text(row("worker10")), "300.00")

	p.change(func(r *Report) { *r = busyNode() })
	p.await("#faults", "invented_63")
	timeless := `[document.querySelector("main").outerHTML.replace(/\w+ ago/g, "")]`
	updated := p.texts(timeless)
	p.Open(p.URL())
	assert.Equal(t, p.texts(timeless), updated, "an updated page is the same as a new one")
}

func TestThePageSaysWhenTheAgentStopsAnswering(t *testing.T) {
	p := openPage(t)
	for want, instead := range map[string]http.HandlerFunc{
		"HTTP 404":       http.NotFound,
		"another page":   func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<h1>Sign in</h1>")) },
		"No reply came ": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		p.instead.Store(&instead)
		p.await("#silence:not([hidden])", want)
		assert.Contains(t, p.Text("#silence"), "its status at "+p.Text("#updated"))
		assert.Len(t, p.names(), 21, "the last figures stay")
	}
	p.Screenshot("status-silent")
	p.instead.Store(nil)
	p.await("#silence[hidden] + main", "Targets")
}

func TestTheTimeIsInTheBrowsersZone(t *testing.T) {
	t.Setenv("TZ", "Asia/Kathmandu")
	p := openPage(t)
	updated := p.texts(`[updated.dateTime, updated.innerText]`)
	reported, err := time.Parse(time.RFC3339, updated[0])
	assert.NoError(t, err)
	assert.WithinDuration(t, time.Now(), reported, time.Minute)
	assert.Contains(t, updated[1], reported.Add(5*time.Hour+45*time.Minute).Format(time.TimeOnly))
}

func TestFaultsLimitsAndLinksAreBesideTheirTargets(t *testing.T) {
	p := openPage(t)
	assert.Regexp(t, `(?s)api\s+http://10.0.0.7:6060\s+Its profile of type invented_63 was refused. \(too_many_types\)\s+pprof\s+12345`, p.Text("#faults"))
	assert.Regexp(t, `unnamed\s+node-7`, p.Text("#faults"))
	assert.Equal(t, []string{"api"}, p.texts(`[...document.querySelectorAll(".fault")].map((e) => e.closest("td").querySelector("b").innerText)`))

	assert.Regexp(t, `(?s)CPU limit set on `+podPath+`\nMemory limit set on /kubepods.slice\n.*128.00\s+shared\s+100%\s+1.5 GiB\s+shared`, p.Text(row("pod")))
	assert.Contains(t, p.Text(row("worker00")), "512 MiB")
	assert.NotRegexp(t, "shared|set on", p.Text(row("worker00")), "the limit is its own")

	assert.Equal(t, []string{
		"./?service.instance.id=api%5B%5B%5D1%5D&type=goroutine#view=flame",
		"./?service.instance.id=api%5B%5B%5D1%5D&type=inuse_space#view=flame",
	}, p.texts(`[...document.querySelectorAll("#scrapes a")].map((e) => e.getAttribute("href"))`))
}

func TestLongNamesFitAtEveryWidth(t *testing.T) {
	p := openPage(t)
	for _, width := range []int64{1280, 1240, 960, 860, 375, 320} {
		p.Do(chromedp.EmulateViewport(width, 1100))
		for _, open := range []bool{false, true} {
			browser.Eval[bool](p.Tab, `document.querySelectorAll("details").forEach((e) => e.open = %t), true`, open)
			assert.True(t, p.is(`document.documentElement.scrollWidth <= document.documentElement.clientWidth`), "at %d px, the page scrolls sideways", width)
			assert.Empty(t, p.texts(`[...document.querySelectorAll("th, td")].filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.innerText)`), "cells that overflow at %d px", width)
			assert.GreaterOrEqual(t, p.number(`Math.min(...[...document.querySelectorAll("td.name, td.text")].map((e) => e.clientWidth))`), 220.0, "the narrowest text at %d px", width)
			p.Screenshot(fmt.Sprintf("status-%d-open-%t", width, open))
			p.is(`document.getElementById("theme").click(), true`)
		}
	}
}
