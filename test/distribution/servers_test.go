//go:build e2e && linux && (amd64 || arm64)

package distribution

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

const cpuType = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"

// server is a real backend, at the URL in PYROSCOPE_ENDPOINT or PARCA_ENDPOINT.
type server struct {
	t              *testing.T
	name, endpoint string
	// run is a label's value that sets this test's profiles apart.
	run string
}

func needServer(t *testing.T, name string) server {
	variable := strings.ToUpper(name) + "_ENDPOINT"
	if os.Getenv(variable) == "" {
		t.Skipf("set %s to the URL of a running server", variable)
	}
	return server{t, name, os.Getenv(variable), fmt.Sprint("run-", time.Now().UnixNano())}
}

func eachServer(t *testing.T, test func(*testing.T, server)) {
	for _, name := range []string{"pyroscope", "parca"} {
		t.Run(name, func(t *testing.T) { test(t, needServer(t, name)) })
	}
}

// start runs a receiver into the server, and into the pprof exporter for comparison.
func (s server) start(receiver, settings, exporter string) *agent {
	port := freePort(s.t)
	a := startConfigs(s.t, fmt.Sprintf(`yaml:{receivers: {%[1]s: {%[2]s}}, processors: {cumulative_merge: {}},
		exporters: {%[3]s: {endpoint: %[4]q, %[5]s}, pprof: {directory: %[6]q, endpoint: "127.0.0.1:%[7]d"}},
		service: {pipelines: {profiles: {receivers: [%[1]s], processors: [cumulative_merge], exporters: [%[3]s, pprof]}}}}`,
		receiver, settings, s.name, s.endpoint, exporter, s.t.TempDir(), port))
	a.query = port
	return a
}

func (s server) startOTLP(exporter string) (*agent, string) {
	address := freeAddress(s.t)
	return s.start("otlp", fmt.Sprintf("protocols: {grpc: {endpoint: %q, max_recv_msg_size_mib: 64}}", address), exporter), address
}

// query returns the run's stacks of a type, which is spelled as for Parca. An error is logged, and gives none.
func (s server) query(profileType string, matchers ...string) map[string]int64 {
	selector := fmt.Sprintf("{%s}", strings.Join(append(matchers, fmt.Sprintf("service_name=%q", s.run)), ","))
	from, to := time.Now().Add(-20*time.Minute), time.Now().Add(time.Minute)
	var request *http.Request
	var err error
	if s.name == "pyroscope" {
		body := remotewrite.Message{}.Text(1, strings.TrimSuffix(profileType, ":delta")).Text(2, selector).
			Number(3, uint64(from.UnixMilli())).Number(4, uint64(to.UnixMilli()))
		request, err = http.NewRequest(http.MethodPost, s.endpoint+"/querier.v1.QuerierService/SelectMergeProfile", bytes.NewReader(body))
		require.NoError(s.t, err)
		request.Header.Set("Content-Type", "application/proto")
	} else {
		request, err = http.NewRequest(http.MethodGet, s.endpoint+"/api/profiles/query?"+url.Values{
			"mode": {"MODE_MERGE"}, "report_type": {"REPORT_TYPE_PPROF"}, "merge.query": {profileType + selector},
			"merge.start": {from.Format(time.RFC3339)}, "merge.end": {to.Format(time.RFC3339)},
		}.Encode(), nil)
		require.NoError(s.t, err)
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	if response.StatusCode != http.StatusOK {
		s.t.Logf("%s: %.200s", response.Status, data)
		return nil
	}
	if s.name == "parca" {
		var answer struct{ Pprof []byte }
		require.NoError(s.t, json.Unmarshal(data, &answer))
		data = answer.Pprof
	}
	p, err := profile.ParseData(data)
	if err != nil {
		s.t.Log(err)
		return nil
	}
	return fold(p)
}

var typeParameters = regexp.MustCompile(`\[.*]`)

// fold leaves out type parameters, which Pyroscope removes from names, and the frames
// that the agent could not name, for which Parca is sent no stand-in.
func fold(p *profile.Profile) map[string]int64 {
	for _, f := range p.Function {
		f.Name = typeParameters.ReplaceAllString(f.Name, "")
	}
	for _, l := range p.Location {
		l.Line = slices.DeleteFunc(l.Line, func(line profile.Line) bool { return strings.Contains(line.Function.Name, "+0x") })
	}
	return fakebackend.Fold(map[string]int64{}, p)
}

func (a *agent) folded(query string) map[string]int64 {
	status, body := get(a.query, "/pprof?"+query)
	if status == http.StatusNotFound {
		return nil
	}
	p, err := profile.ParseData([]byte(body))
	require.NoError(a.t, err, body)
	return fold(p)
}

func sumIn(stacks map[string]int64, function string) (total int64) {
	for stack, value := range stacks {
		if strings.Contains(stack, function) {
			total += value
		}
	}
	return total
}

// requireSame waits until the server and the pprof exporter hold the same stacks with the same values.
func (s server) requireSame(a *agent, query, profileType string, matchers ...string) {
	var want, got map[string]int64
	defer func() {
		if s.t.Failed() {
			assert.Equal(s.t, want, got)
		}
	}()
	testbed.WaitFor(s.t, profileType, func() bool {
		want, got = a.folded(query), s.query(profileType, matchers...)
		return len(want) > 0 && maps.Equal(want, got)
	})
	s.t.Logf("%s: %d stacks, total %d", profileType, len(got), sumIn(got, ""))
}

func TestARealServerReturnsWhatThePerfReceiverSampled(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		top, workload := testbed.NewCgroup(t), testbed.GoWorkload(t)
		a := s.start("perf", fmt.Sprintf(`collection_interval: 1s, attributes: {service.name: %s}, cgroups: {include: ["%s/**"]},
			samplers: [{frequency: 251}, {event: off-cpu}, {event: page-faults, period: 10}]`, s.run, top.Path), "")
		top.Child("shop.service").Run(workload, "alpha", "1500", "varied", "1000", "nap", "10", "50", "touch", "5000")
		testbed.WaitFor(t, "the last step", func() bool { return sumIn(a.folded("type=page_faults"), "main.touch") > 0 })

		s.requireSame(a, "type=cpu", cpuType+":delta", `systemd_unit="shop.service"`)
		assert.Positive(t, sumIn(s.query(cpuType+":delta", `process_executable_name="workload"`), "main.alpha"))
		s.requireSame(a, "type=page_faults", "page_faults:page_faults:count:page_faults:count:delta")
		s.requireSame(a, "type=off_cpu&off_cpu.state=blocked", map[string]string{
			"pyroscope": "off_cpu:off_cpu:nanoseconds:off_cpu:nanoseconds",
			"parca":     "parca_agent:wallclock:nanoseconds:samples:count:delta",
		}[s.name], `off_cpu_state="blocked"`)
	})
}

func TestARealServerReturnsAScrapedProgramsDeltas(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		target := testbed.NewPprofServer(t)
		target.Work(1000)
		a := s.start("pprof_scrape", fmt.Sprintf(`collection_interval: 1s, profiles: [cpu, heap, goroutine, block, mutex],
			targets: [{endpoint: %q, attributes: {service.name: %s}}]`, "http://"+target.Address, s.run), "")
		testbed.WaitFor(t, "baselines", func() bool { return a.metric("cumulative_merge_profiles", "baseline") >= 6 })
		const allocations = "memory:alloc_space:bytes:space:bytes:delta"
		total := int64(0)
		for _, times := range []int{7, 30, 5} {
			target.Work(times)
			total += 4096 * int64(times)
			testbed.WaitFor(t, "the delta", func() bool { return sumIn(s.query(allocations), "main.allocate") >= total })
		}
		assert.Equal(t, total, sumIn(s.query(allocations), "main.allocate"))
		assert.EqualValues(t, 42, sumIn(s.query("memory:alloc_objects:count:space:bytes:delta"), "main.allocate"))
		target.Get("/spin")
		for profileType, function := range map[string]string{
			cpuType + ":delta":                                "main.spin",
			"memory:inuse_space:bytes:space:bytes":            "main.allocate",
			"goroutine:goroutine:count:goroutine:count":       "main.main",
			"block:contentions:count:contentions:count:delta": "main.contend",
			"mutex:delay:nanoseconds:contentions:count:delta": "sync.(*Mutex).Unlock",
		} {
			testbed.WaitFor(t, profileType, func() bool { return sumIn(s.query(profileType), function) > 0 })
		}
	})
}

func TestARealServerReturnsAProfileOf100000Stacks(t *testing.T) {
	eachServer(t, func(t *testing.T, s server) {
		a, address := s.startOTLP("")
		pd, want := fakebackend.Stacks(s.run, time.Now().Add(-time.Minute), 100_000)
		for i := range 100 { // more labels than either is sent
			pd.ResourceProfiles().At(0).Resource().Attributes().PutStr(fmt.Sprint("extra.", i), "x")
		}
		require.NoError(t, otlpSender(t, address)(pd))
		testbed.WaitFor(t, "the queue to empty", func() bool { return a.metric("exporter_queue_size") == 0 })
		require.Zero(t, a.metric("exporter_send_failed"))
		got := s.query(cpuType + ":delta")
		assert.Equal(t, sumIn(want, ""), sumIn(got, ""))
		assert.True(t, maps.Equal(want, got), "%d stacks came back", len(got))
		t.Logf("%d retries", strings.Count(a.log(), "Will retry"))
	})
}

func TestARealParcaNamesAFrameFromAnUploadedFile(t *testing.T) {
	s := needServer(t, "parca")
	program := testbed.CWorkload(t, "only_in_the_file", "-g", fmt.Sprintf("-Wl,--build-id=0x%040x", time.Now().UnixNano()))
	file, err := objfile.Open(program)
	require.NoError(t, err)
	defer file.Close()
	parsed, err := elf.NewFile(file)
	require.NoError(t, err)
	symbols, err := parsed.Symbols()
	require.NoError(t, err)
	offset, _ := file.OffsetOf(symbols[slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "only_in_the_file" })].Value + 4)

	a, address := s.startOTLP("debuginfo: {upload: true}")
	require.NoError(t, otlpSender(t, address)(fakebackend.UnnamedFrame(s.run, program, file.BuildIDs, os.Getpid(), offset)))
	testbed.WaitFor(t, "the upload", func() bool {
		return a.metric("exporter_parca_debuginfo_files") > 0 && a.metric("exporter_queue_size") == 0
	})
	require.EqualValues(t, 1, a.metric("exporter_parca_debuginfo_files", "uploaded"))
	assert.Equal(t, map[string]int64{"only_in_the_file": 1000}, s.query(cpuType+":delta"))
}
