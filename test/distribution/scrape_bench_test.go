//go:build linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// BenchmarkScraping pulls the default profiles every 15 s, converts them and
// stores them. Each target replays what one real program answered.
func BenchmarkScraping(b *testing.B) {
	const every, rounds = 15 * time.Second, 4
	program := testbed.NewPprofServer(b)
	program.Get("/spin")
	answers := map[string][][]byte{}
	for range 2 * rounds {
		program.Work(100)
		for name, query := range map[string]string{"heap": "", "goroutine": "", "profile": "?seconds=1"} {
			answers[name] = append(answers[name], program.Get("/debug/pprof/"+name+query))
		}
	}
	program.Restart() // to stop its spinning

	for _, targets := range []int{100, 1000} {
		b.Run(strconv.Itoa(targets), func(b *testing.B) {
			var mu sync.Mutex
			asked := map[string]int{}
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				turn := asked[r.URL.Path]
				asked[r.URL.Path]++
				mu.Unlock()
				seconds, _ := strconv.Atoi(r.FormValue("seconds"))
				select {
				case <-time.After(time.Duration(seconds) * time.Second):
					_, _ = w.Write(answers[path.Base(r.URL.Path)][turn%(2*rounds)])
				case <-r.Context().Done():
				}
			}))
			b.Cleanup(server.Close)
			list := make([]string, targets)
			for i := range list {
				list[i] = fmt.Sprintf("service-%d=%s/%[1]d", i, server.URL)
			}
			b.Setenv("OTELCOL_PERF_PPROF_TARGETS", strings.Join(list, ","))
			a := newAgent(b)
			a.config = "{receivers: {pprof_scrape: {profiles: [cpu, heap, goroutine]}}}"
			a.start(fmt.Sprintf("cgroups: {include: [%s]}", testbed.NewCgroup(b).Path))

			time.Sleep(2 * every)
			scrapes := a.metric("pprof_scrape_scrapes")
			cpu, peak := a.cgroup.CPUTime(), 0
			for range rounds * every / time.Second {
				time.Sleep(time.Second)
				peak = max(peak, sumField(b, a.PID, "status", "RssAnon")<<10)
			}
			cpu, scrapes = a.cgroup.CPUTime()-cpu, a.metric("pprof_scrape_scrapes")-scrapes
			require.EqualValues(b, targets, a.metric("pprof_scrape_up"))
			require.InEpsilon(b, 3*targets*rounds, scrapes, 0.03)
			require.NotContains(b, a.log(), "Scrape failed")
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*cpu.Seconds()/(rounds*every).Seconds(), "%core")
			b.ReportMetric(cpu.Seconds()*1000/scrapes, "ms/scrape")
			b.ReportMetric(float64(peak)/mib, "MiB")
			b.ReportMetric(a.metric("cumulative_merge_memory_used")/mib, "state-MiB")
		})
	}
}
