//go:build linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
)

// BenchmarkMesos finds 500 agents of 50 tasks through a master, and exports every metric over OTLP. A round lasts
// from its first request to the arrival of its last point. The first and the ninth also read every agent's state.
func BenchmarkMesos(b *testing.B) {
	const agents, tasksEach, pointsEach, rounds, every = 500, 50, 19, 9, 15 * time.Second
	const statistics = `"cpus_limit":0.6,"cpus_user_time_secs":1234.5,"cpus_system_time_secs":321.25,"cpus_nr_periods":90000,"cpus_nr_throttled":40,` +
		`"cpus_throttled_time_secs":1.5,"mem_limit_bytes":167772160,"mem_rss_bytes":81920000,"mem_total_bytes":99999744,"mem_swap_bytes":0,` +
		`"mem_anon_bytes":81920000,"mem_cache_bytes":18079744,"mem_file_bytes":18079744,"mem_mapped_file_bytes":4096,"processes":2,"threads":31,` +
		`"perf":{"timestamp":1700000000.5,"duration":10,"cycles":9876543210,"instructions":12345678901,"cache_misses":1234567,"page_faults":4321}`
	var mu sync.Mutex
	var began, finished []time.Time
	var asked, points int
	fleet := make([]*mesostest.Server, agents)
	for i := range fleet {
		tasks := make([]mesostest.Task, tasksEach)
		for j := range tasks {
			tasks[j] = mesostest.Task{
				Framework: fmt.Sprint("framework-", j%5), Name: fmt.Sprint("service-", j), Statistics: statistics,
				ID: fmt.Sprintf("service-%d.%08d-1c6b-4a3f-8d57-b09e3f6c21aa", j, i),
			}
		}
		fleet[i] = mesostest.NewServer(b)
		fleet[i].Reply(map[string]string{"/state": fleet[i].State(tasks...)})
		reply := mesostest.Statistics(tasks...)
		fleet[i].Intercept("/monitor/statistics", func(w http.ResponseWriter, _ *http.Request) {
			mu.Lock()
			if asked++; asked%agents == 1 {
				began = append(began, time.Now())
			}
			mu.Unlock()
			_, _ = io.WriteString(w, reply)
		})
	}
	master := mesostest.NewServer(b)
	master.Lead(fleet...)
	backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		md, _ := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(body)
		if md == (pmetric.Metrics{}) {
			return
		}
		count := md.DataPointCount()
		mu.Lock()
		defer mu.Unlock()
		if points += count; points >= (len(finished)+1)*agents*tasksEach*pointsEach {
			finished = append(finished, time.Now())
		}
	}))
	b.Cleanup(backend.Close)

	// Without a queue, the memory is the receiver's and not a backlog's.
	collector := exec.Command(binary(b), "--config", fmt.Sprintf(`yaml:{
		receivers: {mesos: {master: %q, collection_interval: %v}},
		exporters: {otlp_http: {endpoint: %q, compression: none, sending_queue: {enabled: false}}},
		service: {pipelines: {metrics: {receivers: [mesos], exporters: [otlp_http]}}, telemetry: {metrics: {level: none}}}}`, master.URL, every, backend.URL))
	require.NoError(b, collector.Start())
	b.Cleanup(func() { _ = collector.Process.Kill() })
	for round := range rounds {
		testbed.WaitFor(b, "a round", func() bool {
			mu.Lock()
			defer mu.Unlock()
			return len(finished) > round
		})
	}
	peak := sumField(b, collector.Process.Pid, "status", "VmHWM")
	require.NoError(b, collector.Process.Signal(syscall.SIGTERM))
	require.NoError(b, collector.Wait())

	mu.Lock()
	defer mu.Unlock()
	took := make([]time.Duration, rounds)
	for i := range took {
		took[i] = finished[i].Sub(began[i])
	}
	slices.Sort(took)
	assert.Less(b, took[rounds-1], every)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took[rounds/2].Seconds(), "median-s/round")
	b.ReportMetric(took[rounds-1].Seconds(), "worst-s/round")
	b.ReportMetric((collector.ProcessState.UserTime()+collector.ProcessState.SystemTime()).Seconds()/rounds, "cpu-s/round")
	b.ReportMetric(float64(peak)/1024, "peak-rss-MiB")
}
