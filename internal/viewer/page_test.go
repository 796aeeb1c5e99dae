package viewer

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/browser"
)

// cells joins a table's words with single spaces.
func cells(tab *browser.Tab, selector string) string {
	return strings.Join(strings.Fields(tab.Text(selector)), " ")
}

func download(tab *browser.Tab) string {
	return browser.Eval[string](tab, `fetch(document.getElementById("folded").href).then((r) => r.text())`)
}

// visit goes to another view as a link in the page does, which is quicker than loading it afresh.
func visit(tab *browser.Tab, address string) {
	browser.Eval[bool](tab, `history.pushState(null, "", "./" + %q), dispatchEvent(new Event("popstate"))`, address)
	tab.Find("main[aria-busy=false]", "")
}

func names(tab *browser.Tab, id string) []string { return slices.Sorted(maps.Keys(tab.Labels(id))) }

func TestFromTheRankingToAFunction(t *testing.T) {
	s, tab := shop(t), browser.New(t)
	tab.Open(s.url)
	assert.Regexp(t, `^api \S+ 1.00 cores 95.2% As baseline db \S+ 0.050 cores 4.8%`, cells(tab, ".targets tbody"), "means over the time that the store covers")
	tab.Choose("group", "thread.name")
	assert.Regexp(t, `^http 0.70 cores 66.7% As baseline \(no thread.name\) 0.35 cores`, cells(tab, ".targets tbody"))
	tab.Choose("group", "")

	tab.Click(".targets a", "api")
	frames := tab.Labels("zoom")
	assert.InDelta(t, 0.7, frames["serve"].Width/frames["all"].Width, 0.002)
	assert.NotEqual(t, frames["sys_read"].Colour, frames["main"].Colour)
	assert.Equal(t, "native kernel", cells(tab, ".legend"))
	tab.ClickAt(frames["load"].X+5, frames["load"].Y+5)
	tab.Press("#search", "PARS")
	assert.Contains(t, cells(tab, ".legend"), "1 matching: 1.8 min (90.0%)", "recursion counts once")
	tab.Open(tab.URL())
	assert.Equal(t, []string{"all", "load", "main", "parse"}, names(tab, "zoom"), "the URL holds the zoom")
	assert.Contains(t, cells(tab, ".legend"), "1 matching", "and the search")

	tab.Click("#inverted", "")
	frames = tab.Labels("zoom")
	assert.Equal(t, frames["all"].Y+20, frames["sys_read"].Y)
	tab.Press("#search", kb.End+strings.Repeat(kb.Backspace, 4))
	tab.Click("#tabs a", "Top functions")
	assert.Equal(t, "1.2 min 60.0% 1.2 min 60.0% sys_read 36 s 30.0% 1.8 min 90.0% parse 12 s 10.0% 1.4 min 70.0% serve 0 0.0% 2 min 100.0% main 0 0.0% 36 s 30.0% load", cells(tab, ".top tbody"))
	tab.Click(".top a", "parse")
	assert.Equal(t, []string{"all", "load", "main", "parse", "serve"}, names(tab, "callers"))
	assert.Equal(t, []string{"all", "parse", "sys_read"}, names(tab, "callees"))
	assert.Equal(t, s.get("folded?service.name=api"), download(tab))

	browser.Eval[bool](tab, "history.back(), true")
	tab.Find(".top", "sys_read")
}

func TestByKeyboardAlone(t *testing.T) {
	s, tab := shop(t), browser.New(t)
	tab.Open(s.url)
	tabTo := func(selector string) {
		for i := 0; !browser.Eval[bool](tab, "document.activeElement.matches(%q)", selector); i++ {
			require.Less(t, i, 60, "Tab does not reach %s", selector)
			tab.Press("", kb.Tab)
		}
	}
	tabTo(".targets a")
	tab.Press("", kb.Enter)
	tabTo("#zoom")
	tab.Press("", kb.ArrowDown+kb.ArrowDown+kb.ArrowRight)
	assert.Equal(t, "load native, /opt/api Lines and callers total 36 s (30.0%), self 0 (0.0%)", cells(tab, ".detail"))
	tab.Press("", kb.Enter)
	assert.NotContains(t, names(tab, "zoom"), "serve")
	tab.Press("", kb.Escape)
	assert.Contains(t, names(tab, "zoom"), "serve")
	tab.Press("", kb.ArrowDown+"c")
	assert.Equal(t, "Hot lines of main /opt/api", tab.Text("#content h2"))
	assert.Equal(t, "callers", browser.Eval[string](tab, "document.activeElement.id"))
	tab.Press("", "/")
	assert.Equal(t, "search", browser.Eval[string](tab, "document.activeElement.id"))
	tab.Fill("#from", s.ago(35*time.Second))
	tab.Press("", kb.Enter)
	assert.Contains(t, tab.Text(".detail"), "total 40 s")
}

func TestADragSelectsARangeAndComparisonsArePerSecond(t *testing.T) {
	s, tab := shop(t), browser.New(t)
	tab.Open(s.url + "?from=" + s.ago(200*time.Second) + "&to=" + s.ago(0) + "&service.name=api#view=top")
	tab.Drag(".timeline", 0.725, 0.875)
	address, err := url.Parse(tab.URL())
	require.NoError(t, err)
	from, _ := time.Parse(time.RFC3339, address.Query().Get("from"))
	to, _ := time.Parse(time.RFC3339, address.Query().Get("to"))
	assert.InDelta(t, 30, to.Sub(from).Seconds(), 1)
	assert.Regexp(t, `^(12|18|24) s 60.0%`, cells(tab, ".top tbody"))

	tab.Open(s.url + "?service.name=db&base.service.name=api#view=top&search=serve")
	assert.Equal(t, "-0.050 cores 0.10 cores 0.050 cores -0.65 cores 0.70 cores 0.050 cores serve", cells(tab, ".top tbody"))
	tab.Choose("by", "share")
	assert.Equal(t, "+40.0% 10.0% 50.0% -20.0% 70.0% 50.0% serve", cells(tab, ".top tbody"))
	tab.Choose("by", "total")
	assert.Regexp(t, `^-9 s 12 s 3 s`, cells(tab, ".top tbody"))
}

func TestWorkThatComesInBurstsIsComparedOverItsRanges(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	s.repeat(240, storetest.Profile{Service: "other", Samples: []storetest.Sample{{Stack: "main", Value: 1}}})
	for _, ago := range []time.Duration{20, 12, 3} {
		s.append(storetest.Message(storetest.Profile{Service: "cron", Start: time.Now().Add(-ago * time.Minute), Samples: []storetest.Sample{{Stack: "job", Value: 9 * second}}}))
	}
	tab.Open(s.url + "?service.name=cron&to=" + s.ago(0) + "&base.to=" + s.ago(15*time.Minute) + "#view=top")
	assert.Regexp(t, `^\+0.010 cores 0.010 cores 0.020 cores`, cells(tab, ".top tbody"))
	tab.Drag("#selection .timeline", 0.5, 1)
	assert.Empty(t, tab.Text(".empty"), "the baseline keeps the range that it had by default")
}

func TestAShortRangeHasTheSameMeanAndABaselineCanDropAFilter(t *testing.T) {
	s, tab := shop(t), browser.New(t)
	tab.Open(s.url + "?from=" + s.ago(27*time.Second) + "&to=" + s.ago(25*time.Second))
	assert.Regexp(t, `^api \S+ 1.00 cores`, cells(tab, ".targets tbody"))
	tab.Open(s.url + "?service.name=api&thread.name=http&base.from=-15m#view=flame")
	tab.Click(`[id="base.selection"] button[title$="thread.name"]`, "")
	assert.Contains(t, tab.Text(".detail"), "1.00 cores → 0.70 cores")
}

func TestAnAttributeMayHaveAParametersName(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	s.repeat(1, storetest.Profile{Service: "api", Attributes: map[string]string{"type": "read"}, Samples: []storetest.Sample{{Stack: "main", Value: second}}})
	tab.Open(s.url + "#group=type")
	tab.Click(".targets a", "read")
	assert.Contains(t, tab.Text(".detail"), "total 1 s")
}

func TestGaugesAreAveraged(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	s.repeat(10, storetest.Profile{Service: "api", Type: "inuse_space", Unit: "bytes", Samples: []storetest.Sample{{Stack: "main;cache", Value: 64 << 20}}})
	tab.Open(s.url)
	assert.Contains(t, tab.Text(".empty"), "The store has no cpu profiles")
	tab.Click(".empty a", "inuse_space")
	assert.Contains(t, cells(tab, ".targets tbody"), "64 MiB 100.0%")
	tab.Click(".targets a", "api")
	assert.Contains(t, tab.Text(".detail"), "total 64 MiB")
}

func TestEmptyStatesSayWhatToDo(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	tab.Open(s.url)
	assert.Contains(t, tab.Text(".empty"), "No profiles yet")
	s.repeat(1, storetest.Profile{Service: "api", Samples: []storetest.Sample{{Stack: "main", Value: second}}})
	tab.Find(".targets", "api")

	for query, want := range map[string][]string{
		"?service.name=web#view=flame": {"No service.name is web. The largest are:", "Remove the filters"},
		"?service.name=apo":            {"Did you mean:", "api"},
		"?service.nmae=api":            {"no attribute service.nmae. Did you mean:", "service.name"},
		"?type=cpuu":                   {"The store has no cpuu profiles", "cpu"},
		"?service.instance.id=gone":    {"That target is not in this range", "api · /system.slice/api.service"},
		"?from=-2d&to=-1d":             {"Nothing matches", "Show all that time"},
		"?base.thread.name=x#view=top": {"Nothing matches the baseline", "Stop comparing"},
		"?from=noon":                   {`parameter "from"`, "Start again"},
		"#view=calls&function=gone":    {"gone is not in this selection", "Pick one"},
	} {
		visit(tab, query)
		assert.Contains(t, tab.Text(".empty"), want[0])
		tab.Click(".empty a", want[1])
		assert.Empty(t, tab.Text(".empty"), query)
	}
	require.NoError(t, s.Close())
	tab.Click("#refresh", "")
	assert.Contains(t, tab.Text(".empty"), "The agent does not answer")
}

func TestWorkloadsTextStaysText(t *testing.T) {
	const text = "<img src=x onerror=alert(1)>\"'&amp*[x]\n</table>"
	s, tab := serve(t), browser.New(t)
	s.repeat(1, storetest.Profile{Service: text, Attributes: map[string]string{text: "a;b"}, Samples: []storetest.Sample{{Stack: "__proto__;" + text, Value: second, Thread: text + ";"}}})
	shows := func(selector string) {
		t.Helper()
		assert.Contains(t, browser.Eval[string](tab, "document.querySelector(%q).textContent", selector), text)
		assert.Zero(t, browser.Eval[int](tab, "document.images.length"))
	}
	tab.Open(s.url)
	shows(".targets")
	shows("#group")
	tab.Click(".targets a", "img")
	tab.Choose("split", "thread.name")
	frames := tab.Labels("zoom")
	require.Contains(t, frames, text+";")
	tab.ClickAt(frames[text].X+5, frames[text].Y+5)
	shows(".detail")
	tab.ClickAt(frames[text].X+5, frames[text].Y+5, chromedp.ButtonRight)
	tab.Open(tab.URL())
	shows("#content h2")
	tab.Click("#tabs a", "Top functions")
	shows(".top")
	tab.Open(s.url + "?service.name=img")
	shows(".empty")
	assert.Equal(t, `<img src=x onerror=alert(1)>"'&amp*[x]\x0a</table>\x3b;__proto__;<img src=x onerror=alert(1)>"'&amp*[x]\x0a</table> 1000000000`+"\n", s.get("folded?view.split=thread.name"))
}

func TestTheThemeIsRemembered(t *testing.T) {
	s, tab := shop(t), browser.New(t)
	tab.Open(s.url + "#view=flame")
	light := tab.Labels("zoom")["main (api)"].Colour
	tab.Click("#theme", "")
	tab.Open(tab.URL())
	assert.Less(t, tab.Labels("zoom")["main (api)"].Colour, light)
	assert.Equal(t, "rgb(20, 23, 28)", browser.Eval[string](tab, "getComputedStyle(document.body).backgroundColor"))
}
