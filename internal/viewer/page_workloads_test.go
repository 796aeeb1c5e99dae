package viewer

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/browser"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

// units has shop.service, in which api is scraped and once had no cgroup, an older scrape of cart that has only its name, and db, which is not scraped.
func units(t *testing.T) *site {
	s := serve(t)
	add := func(service, sampleType, id, cgroup string) {
		s.addCode(code{
			service: service, sampleType: sampleType, seconds: map[string]int64{service + "Main /" + service: 1},
			resource: map[string]string{"service.instance.id": "0000000" + id + "-aaaa-5bbb-8ccc-dddddddddddd", "cgroup.path": cgroup, "systemd.unit": ""},
		})
	}
	add("shop", "cpu", "1", "/shop.service")
	add("api", "goroutine", "2", "/shop.service")
	add("api", "goroutine", "2", "")
	add("cart", "cpu", "3", "/cart.service")
	add("cart", "goroutine", "4", "")
	add("db", "cpu", "5", "/db.service")
	return s
}

func showsNoID(t *testing.T, tab *browser.Tab) {
	t.Helper()
	assert.NotContains(t, browser.Eval[string](tab, "document.title + document.body.innerText"), "aaaa")
}

func TestAnotherTypeKeepsTheWorkload(t *testing.T) {
	s, tab := units(t), browser.New(t)
	for unit, scraped := range map[string]string{"shop": "api", "cart": "cart"} {
		tab.Open(s.url)
		tab.Click(".targets a", unit)
		before := tab.URL()
		tab.Choose("type", "goroutine")
		assert.Equal(t, []string{"all", scraped + "Main"}, names(tab, "zoom"))
		showsNoID(t, tab)
		tab.Choose("type", "cpu")
		assert.Equal(t, []string{"all", unit + "Main"}, names(tab, "zoom"))
		tab.Open(strings.Replace(before, "?", "?type=goroutine&", 1))
		assert.Equal(t, []string{"all", scraped + "Main"}, names(tab, "zoom"), "so does an edited link")
	}

	visit(tab, "?service.name=shop&base.service.name=cart#view=flame")
	tab.Choose("type", "goroutine")
	assert.Equal(t, []string{"all", "apiMain", "cartMain"}, names(tab, "zoom"))
	visit(tab, "?service.name=shop&process.pid=1#view=flame")
	assert.Contains(t, cells(tab, ".empty"), "no attribute process.pid")
	visit(tab, "?service.name=api#view=flame")
	assert.Contains(t, cells(tab, ".empty"), "In cpu profiles, api is: shop")
}

func TestPeopleNeverReadAnID(t *testing.T) {
	s, tab := units(t), browser.New(t)
	tab.Open(s.url + "#view=flame&split=service.instance.id")
	assert.Subset(t, names(tab, "zoom"), []string{"shop · /shop.service", "db · /db.service"})
	tab.Choose("key", "service.instance.id")
	tab.Fill("#value", "db · /db.service")
	tab.Press("", kb.Enter)
	assert.Equal(t, "db · /db.service ×", cells(tab, ".chip"))

	tab.Choose("type", "goroutine")
	tab.Open(tab.URL())
	assert.Regexp(t, `^No goroutine profiles of db in this range .* OTELCOL_PERF_PPROF_TARGETS=.* These have some: (api|cart) `, cells(tab, ".empty"))
	showsNoID(t, tab)
	tab.Click(".empty a", "Back to cpu")
	assert.Contains(t, names(tab, "zoom"), "dbMain")
}

func TestASecondFilterOnAnAttributeAddsToTheFirst(t *testing.T) {
	s, tab := units(t), browser.New(t)
	tab.Open(s.url + "?service.name=db#view=flame")
	tab.Choose("key", "service.name")
	tab.Fill("#value", "c*")
	tab.Press("", kb.Enter)
	assert.Equal(t, []string{"all", "cartMain", "dbMain"}, names(tab, "zoom"))
	assert.Equal(t, "service.name = db × or service.name = c* ×", cells(tab, "#selection .chips"))
}

func TestTheFirstPageWaitsForCPUProfilesAndKeepsWhatIsTyped(t *testing.T) {
	s, tab := serve(t), browser.New(t)
	s.report(func(r *status.Report) {
		r.Targets = append(r.Targets, status.Target{Labels: map[string]string{"service.name": "api"}, Samplers: []string{"cpu-clock at 19 Hz"}})
	})
	tab.Open(s.url)
	tab.Fill("#from", "04:")
	s.addCode(code{service: "api", sampleType: "goroutine", seconds: map[string]int64{"main /api": 1}})
	tab.Find(".empty", "No cpu profiles yet")
	s.repeat(1, storetest.Profile{Service: "api", Samples: []storetest.Sample{{Stack: "main", Value: second}}})
	tab.Find(".targets", "api")
	tab.Press("", "4")
	assert.Equal(t, "04:4", tab.Value("from"))

	tab.Choose("type", "off_cpu")
	assert.Regexp(t, `^off_cpu profiles are switched off .* - \{event: off-cpu`, cells(tab, ".empty"))
}
