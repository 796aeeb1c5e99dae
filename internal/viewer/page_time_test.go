package viewer

import (
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/browser"
)

// steady stores one profile of a service that used so many seconds, which began some time before the end.
func (s *site) steady(service string, before time.Duration, seconds int64) {
	p := storetest.Profile{Service: service, Start: s.end.Add(-before)}
	if seconds > 0 {
		p.Samples = []storetest.Sample{{Stack: "work", Value: seconds * second, Thread: "main"}}
	}
	s.append(storetest.Message(p))
}

func TestAViewKeepsItsTimeUntilItIsRefreshed(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	s.steady("api", 20*time.Second, 9)
	tab.Open(s.url + "#view=flame")
	link := tab.URL()
	// It had ended when the page was opened, and was still on its way.
	s.steady("api", 10*time.Second, 1)

	assert.Equal(t, "work 9000000000\n", download(tab))
	tab.Choose("split", "thread.name")
	assert.Contains(t, tab.Text(".detail"), "total 9 s")
	tab.Open(link)
	assert.Contains(t, tab.Text(".detail"), "total 9 s")
	assert.Regexp(t, `^as of [-\d ]*\d\d:\d\d:\d\d$`, tab.Text("#selection .moment"))
	tab.Click("#refresh", "")
	assert.Contains(t, tab.Text(".detail"), "total 10 s")
	tab.Open(link)
	tab.Choose("range", "-5m")
	assert.Contains(t, tab.Text(".detail"), "total 10 s")
}

func TestADownloadComparesAsThePageDoes(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	s.repeat(4, storetest.Profile{Service: "old", Samples: []storetest.Sample{{Stack: "work", Value: 2 * second}}})
	s.repeat(1, storetest.Profile{Service: "new", Samples: []storetest.Sample{{Stack: "work", Value: 3 * second}}})
	tab.Open(s.url + "?service.name=new&base.service.name=old#view=flame")
	assert.Contains(t, tab.Text(".detail"), "0.20 cores → 0.30 cores")
	assert.Equal(t, "work 2000000000 3000000000\n", download(tab))
	tab.Choose("by", "total")
	assert.Contains(t, tab.Text(".detail"), "8 s → 3 s")
	assert.Equal(t, "work 8000000000 3000000000\n", download(tab))
}

func TestTimeThatWasNotObservedIsMarked(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	for _, before := range []time.Duration{160, 150, 20, 10} {
		s.steady("api", before*time.Second, 2)
		s.steady("idle", before*time.Second, 0)
	}
	tab.Open(s.url + "?from=" + s.ago(160*time.Second) + "&to=" + s.ago(0))
	assert.Equal(t, "api /system.slice/api.service 0.20 cores 100.0% As baseline", cells(tab, ".targets tbody"), "a target that was idle throughout has no row")
	assert.Equal(t, "not observed", cells(tab, "#selection .marks"))
	box := tab.Find("#selection .timeline", "")
	covered := func(fraction float64) bool {
		return browser.Eval[bool](tab, `document.elementFromPoint(%f, %f).matches("path")`, box.X+fraction*box.Width, box.Y+box.Height/2)
	}
	assert.Equal(t, []bool{true, false, true}, []bool{covered(0.05), covered(0.5), covered(0.95)}, "the hatching shows in the gap alone")
	tab.Hover(box.X+box.Width/2+1, box.Y+box.Height/2)
	assert.Contains(t, tab.Text("#selection .reading"), ": not observed")
}

func TestKindsThatAreLeftOutAreOneClickAway(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	for name, seconds := range map[string]int64{"block": 7, "mutex": 2} {
		s.repeat(1, storetest.Profile{Service: "api", Type: "delay", Attributes: map[string]string{"profile.name": name}, Samples: []storetest.Sample{{Stack: name, Value: seconds * second}}})
	}
	tab.Open(s.url + "?type=delay/nanoseconds:block#view=flame")
	assert.Equal(t, []string{"all", "block"}, names(tab, "zoom"))
	tab.Open(s.url + "?type=delay#view=flame")
	first := names(tab, "zoom")
	tab.Click(".note a", "delay/nanoseconds:")
	assert.ElementsMatch(t, []string{"all", "all", "block", "mutex"}, append(first, names(tab, "zoom")...))
}

func TestTimeFields(t *testing.T) {
	s, tab := shop(t), browser.New(t)
	tab.Open(s.url + "?service.name=api#view=flame")
	before := tab.URL()
	tab.Fill("#from", "2026-02-31")
	tab.Press("", kb.Enter)
	assert.Equal(t, "There is no 2026-02-31.", tab.Text("#problem"))
	assert.Equal(t, before, tab.URL())

	tab.Fill("#from", s.end.Add(-25*time.Second).Format(time.TimeOnly))
	tab.Press("", kb.Enter)
	assert.Empty(t, tab.Text("#problem"))
	assert.Contains(t, tab.Text(".detail"), "total 30 s")
	tab.Fill("#from", s.end.AddDate(0, 0, -1).Format(time.DateOnly))
	tab.Press("", kb.Enter)
	assert.Equal(t, s.end.AddDate(0, 0, -1).Format(time.DateOnly)+" 00:00:00", tab.Value("from"))
	assert.Contains(t, tab.Text(".detail"), "total 2 min")
}

func TestThePageOutlastsAProxysErrorsAndAFrozenAgent(t *testing.T) {
	s, tab := shop(t), browser.New(t)
	tab.Open(s.url)
	s.instead.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(http.StatusBadGateway)
		_, _ = w.Write([]byte("<html><h1>nginx</h1>"))
	})))
	tab.Click("#tabs a", "Top functions")
	assert.Regexp(t, `^The agent does not answer A proxy .* 502 Bad Gateway\. [^<]*$`, cells(tab, ".empty"))
	tab.Fill("#to", "half typed")
	s.instead.Store(nil)
	tab.Find(".top", "sys_read")
	assert.Equal(t, "half typed", tab.Value("to"))

	s.instead.Store(new(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })))
	tab.Click("#refresh", "")
	assert.Contains(t, tab.Text(".empty"), "It has not answered for")
	assert.Empty(t, tab.Text("#loading"))
}
