package viewer

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed/browser"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

func rightClick(tab *browser.Tab, label string) {
	box := tab.Labels("zoom")[label]
	tab.ClickAt(box.X+5, box.Y+5, chromedp.ButtonRight)
}

func TestFromPythonsOwnFunctionsToTheirLines(t *testing.T) {
	s, tab := pythonShop(t), browser.New(t)
	tab.Open(s.url + "#view=flame")
	frames := tab.Labels("zoom")
	assert.Equal(t, "native kernel interpreted", cells(tab, ".legend"))
	assert.Equal(t, frames["all"].Y+20, frames["serve"].Y, "the interpreter is folded by default")
	assert.NotEqual(t, frames["serve"].Colour, frames["dot"].Colour)

	rightClick(tab, "handle (orders.py)")
	assert.Equal(t, "5 s 50.0% 5 s 50.0% orders.py:12 0 0.0% 2 s 20.0% orders.py:15 calls dot", cells(tab, ".lines tbody"))
	tab.Click("#fold", "")
	assert.Contains(t, cells(tab, ".lines tbody"), "1 s 10.0% 5 s 50.0% orders.py:12 calls builtin_sorted")
	assert.Contains(t, names(tab, "callers"), "Py_RunMain")

	visit(tab, "#view=top&search=handle")
	assert.Equal(t, "5 s 50.0% 7 s 70.0% handle (orders.py) 2 s 20.0% 3 s 30.0% handle (users.py)", cells(tab, ".top tbody"), "time in builtins is their caller's")
	tab.Fill("#search", `^dot$|main\.py`)
	assert.Equal(t, "0 0.0% 10 s 100.0% serve main.py 0 0.0% 2 s 20.0% dot", cells(tab, ".top tbody"))

	visit(tab, "#view=calls&function=handle")
	tab.Click(".empty a", "handle (users.py)")
	assert.Contains(t, tab.Text(".lines"), "users.py:3")
}

func TestARightClickOnASplitFrameFilters(t *testing.T) {
	s, tab := shop(t), browser.New(t)
	tab.Open(s.url + "?service.name=api#view=flame&split=thread.name")
	rightClick(tab, "[no thread.name]")
	assert.Equal(t, []string{"[no thread.name]", "all", "load", "main", "parse"}, names(tab, "zoom"), "no filter can say that, so it zooms")
	tab.Press("#zoom", kb.Escape)
	rightClick(tab, "http")
	assert.Contains(t, cells(tab, ".chips"), "thread.name = http")
	assert.Equal(t, []string{"all", "main", "parse", "serve", "sys_read"}, names(tab, "zoom"))
}

func TestAGraphWithoutNamesSaysWhy(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	s.addCode(code{service: "db", seconds: map[string]int64{"0x1100 /opt/db;0x1200 /opt/db": 3, "main /opt/tool": 1}})
	s.addCode(code{service: "web", seconds: map[string]int64{"main /bin/node;[anonymous] [anonymous]": 1}})
	s.report(func(r *status.Report) {
		r.Targets = append(r.Targets, status.Target{
			Labels: map[string]string{"service.name": "web", "service.instance.id": "node-1/web"}, Samplers: []string{},
			Runtimes: []status.Runtime{{Name: "Node.js", Lack: "start it with --perf-basic-prof"}},
		})
	})
	tab.Open(s.url + "?service.name=db#view=flame")
	assert.Regexp(t, `^75.0% of this is code without names, chiefly in db\. .*debug package.*names\.$`, tab.Text(".note"))
	visit(tab, "?service.name=web#view=top")
	assert.Regexp(t, `^100.0% .* Node.js in web: start it with --perf-basic-prof\.$`, tab.Text(".note"))
}

func TestNothingLeavesAPhonesScreen(t *testing.T) {
	const long = "example.com/shop/internal/recommendations.(*CandidateRankingPipeline).scoreAllCandidatesInParallel"
	s, tab := serve(t), browser.New(t)
	s.addCode(code{service: "checkout-recommendation-ranking-experiment-canary", seconds: map[string]int64{long + " /shop /src/candidate_ranking_pipeline.go:120": 3}})
	tab.Open(s.url)
	for _, width := range []int64{360, 960} {
		tab.Do(chromedp.EmulateViewport(width, 720))
		for _, page := range []string{"", "?base.to=now#view=top", "?service.instance.id=node-1/*#view=flame", "?base.to=now#view=calls&function=" + long, "?type=off_cpu"} {
			visit(tab, page)
			assert.Empty(t, browser.Eval[[]string](tab, `[...document.querySelectorAll("body *:not(.detail *, svg *)")].filter((e) => e.getBoundingClientRect().right > innerWidth).map((e) => e.outerHTML)`), "%d %s", width, page)
		}
		visit(tab, "")
		assert.Greater(t, tab.Find(".targets .timeline", "").Width, 200.0)
		assert.Greater(t, tab.Find(".targets td.name", "").Width, 150.0)
		assert.True(t, browser.Eval[bool](tab, `{
			const select = document.getElementById("range"), before = select.offsetWidth;
			select.style.cssText = "width: max-content; max-width: none";
			before >= select.offsetWidth
		}`), "no range is cut off")
	}
}
