//go:build soak && linux && (amd64 || arm64)

package distribution

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

var soakTime = flag.Duration("soak", 30*time.Minute, "how long the soak lasts; its first third is the warm-up")

const soakFrequency = 199

// flakyBackend takes OTLP for 40 s, refuses it for 15, and hangs for 15.
type flakyBackend struct {
	pprofileotlp.UnimplementedGRPCServer
	start            time.Time
	mended           atomic.Bool
	sampled, scraped atomic.Int64
}

func (f *flakyBackend) Export(ctx context.Context, request pprofileotlp.ExportRequest) (pprofileotlp.ExportResponse, error) {
	if phase := time.Since(f.start) % (70 * time.Second); phase > 40*time.Second && !f.mended.Load() {
		if phase > 55*time.Second {
			<-ctx.Done()
		}
		return pprofileotlp.NewExportResponse(), status.Error(codes.Unavailable, "down")
	}
	for _, s := range testbed.FromOTLP(request.Profiles()) {
		if s.Labels["cgroup.path"] != "" {
			f.sampled.Add(int64(s.CPU))
		} else {
			f.scraped.Add(1)
		}
	}
	return pprofileotlp.NewExportResponse(), nil
}

func startFlakyBackend(t *testing.T) (backend *flakyBackend, address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	backend, server := &flakyBackend{start: time.Now()}, grpc.NewServer()
	pprofileotlp.RegisterGRPCServer(server, backend)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return backend, listener.Addr().String()
}

// churn makes something new of every kind that the agent keeps state for.
type churn struct {
	t       *testing.T
	top     *testbed.Cgroup
	api     *testbed.KubeAPI
	servers []*testbed.PprofServer
	program []byte
	dir     string
	steps   int
}

func (c *churn) step() {
	c.steps++
	n, program := c.steps, fmt.Sprintf("%s/program-%d", c.dir, c.steps)
	require.NoError(c.t, os.WriteFile(program, fmt.Append(slices.Clone(c.program), n), 0o755))
	job := c.top.Child(fmt.Sprintf("job-%d.service", n))
	switch n % 4 {
	case 0:
		job.Run("/usr/bin/python3", "-S", "-c", fmt.Sprintf("def made_%d():\n for i in range(600000): pass\nmade_%[1]d()", n))
	case 1:
		job.Run("sh", "-c", `for i in 1 2 3 4 5 6 7 8; do "$0" libc 3; done`, program)
	default:
		job.Run(program, "thread", "30", fmt.Sprint(n%100))
	}
	job.Remove()
	require.NoError(c.t, os.Remove(program))
	if n%8 == 0 {
		c.replacePod(n / 8)
	}
}

func (c *churn) replacePod(n int) {
	const pods = 10
	server := c.servers[n%len(c.servers)]
	if server.Work(100); n%25 == 0 {
		server.Restart()
	}
	_, port, _ := strings.Cut(server.Address, ":")
	c.api.Put(fmt.Sprint("pod-", n), fmt.Sprintf(`{
		metadata: {name: pod-%d, namespace: shop, uid: pod-%[1]d, annotations: {parca.dev/scrape: "true", parca.dev/port: %q}},
		spec: {nodeName: node, hostNetwork: true, containers: [{name: app, image: "web:1"}]},
		status: {podIP: 127.0.0.1, containerStatuses: [{name: app, containerID: "containerd://%[1]d", state: {running: {}}}]}}`, n, port))
	if n > pods {
		c.api.Delete(fmt.Sprint("pod-", n-pods))
	}
}

func TestSoak(t *testing.T) {
	c := &churn{t: t, top: testbed.NewCgroup(t), api: testbed.NewKubeAPI(t), dir: t.TempDir()}
	c.servers = []*testbed.PprofServer{testbed.NewPprofServer(t), testbed.NewPprofServer(t)}
	var err error
	c.program, err = os.ReadFile(testbed.Stacks(t, "gcc"))
	require.NoError(t, err)
	backend, address := startFlakyBackend(t)
	a := newAgent(t)
	// With no queue, each failure reaches the perf receiver, so its counts can be checked against the backend's.
	a.config = fmt.Sprintf(`{
		receivers: {pprof_scrape: {collection_interval: 5s, kubernetes: {enabled: true, host_network: true, endpoint: %q, node_name: node, profiles: [heap, goroutine]}}},
		processors: {cumulative_merge: {max_staleness: 2m}},
		exporters: {
			otlp_grpc/direct: {endpoint: %q, tls: {insecure: true}, sending_queue: {enabled: false}, retry_on_failure: {enabled: false}},
			otlp_grpc/queued: {endpoint: %[2]q, tls: {insecure: true}, retry_on_failure: {initial_interval: 1s, max_interval: 2s}}},
		service: {pipelines: {
			profiles: {receivers: [perf], exporters: [pprof, otlp_grpc/direct]},
			profiles/scraped: {receivers: [pprof_scrape], processors: [cumulative_merge], exporters: [pprof, otlp_grpc/queued]}}}}`, c.api.URL, address)
	a.start(fmt.Sprintf(`samplers: [{frequency: %d}], cpu_budget_percent: 100, counters: {events: [page-faults]}, processes: {enabled: true},
		cgroups: {include: ["%s/**"]}`, soakFrequency, c.top.Path))

	var memory, descriptors [6]float64
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	for start, sixth := time.Now(), 0; sixth < 6; sixth = int(6 * time.Since(start) / *soakTime) {
		c.step()
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", a.PID))
		require.NoError(t, err)
		memory[sixth], descriptors[sixth] = max(memory[sixth], a.anonymousMiB()), max(descriptors[sixth], float64(len(open)))
		<-ticker.C
	}
	t.Logf("%d cgroups and programs, and %d pods. Peaks by sixth: %.1f anonymous MiB, %v descriptors", c.steps, c.steps/8, memory, descriptors)
	assert.Less(t, max(memory[4], memory[5]), 1.1*max(memory[2], memory[3]))
	assert.Less(t, max(descriptors[4], descriptors[5]), 1.1*max(descriptors[2], descriptors[3]))

	backend.mended.Store(true)
	last := c.top.Child("last.service")
	last.Run(testbed.Stacks(t, "gcc"), "leaf", "200")
	period := time.Second / soakFrequency
	testbed.WaitFor(t, "the last profile, and the counts to match the backend's", func() bool {
		return len(a.samples("service.name=last")) > 0 && a.count("samples_delivered") == float64(backend.sampled.Load()/int64(period))
	})
	var taken, delivered, lost float64
	testbed.WaitFor(t, "every sample to be accounted for", func() bool {
		taken, delivered, lost = a.count("samples_taken"), a.count("samples_delivered"), a.count("samples_lost")
		return taken == delivered+lost
	})
	t.Logf("%v samples taken of %v of CPU, %v delivered and %v lost; %d scraped samples delivered", taken, c.top.CPUTime(), delivered, lost, backend.scraped.Load())
	c.top.AssertSampled(c.top.CPUTime(), time.Duration(taken)*period, 0.05)
	assert.InDelta(t, lost, a.count("samples_lost", `reason="export_failed"`), 0, "nothing else loses a sample")
	assert.Greater(t, min(lost, delivered), taken/5)
	assert.Positive(t, backend.scraped.Load())
}
