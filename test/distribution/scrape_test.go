//go:build linux && (amd64 || arm64)

package distribution

import (
	"bytes"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

// valueIn sums a query's samples whose innermost function has a name.
func (a *agent) valueIn(function, query string) (total int64) {
	status, body := get(a.query, "/pprof?"+query)
	if status == http.StatusNotFound {
		return 0
	}
	p, err := profile.ParseData([]byte(body))
	require.NoError(a.t, err, body)
	for _, s := range p.Sample {
		if len(s.Location) > 0 && len(s.Location[0].Line) > 0 && s.Location[0].Line[0].Function.Name == function {
			total += s.Value[0]
		}
	}
	return total
}

func TestAllocationsOfATargetInTheEnvironmentAddUpAcrossItsRestart(t *testing.T) {
	server, otlp := testbed.NewPprofServer(t), freePort(t)
	server.Work(1000)
	t.Setenv("OTELCOL_PERF_PPROF_TARGETS", "api="+server.Address)
	a := newAgent(t)
	a.config = fmt.Sprintf(`{receivers: {pprof_scrape: {collection_interval: 1s}, otlp: {protocols: {http: {endpoint: "127.0.0.1:%d"}}}},
		service: {pipelines: {profiles/scrape: {receivers: [pprof_scrape, otlp]}}}}`, otlp)
	a.start(only(testbed.NewCgroup(t)))
	allocated := func() int64 { return a.valueIn("main.allocate", "type=alloc_space&service.name=api") / 4096 }
	for i, want := range []int64{7, 14} {
		testbed.WaitFor(t, "a baseline", func() bool { return a.metric("cumulative_merge_profiles", "baseline") == float64(2*(i+1)) })
		server.Work(7)
		testbed.WaitFor(t, "the delta", func() bool { return allocated() >= want })
		assert.Equal(t, want, allocated())
		server.Restart()
	}

	invalid := pprofile.NewProfiles()
	sample := invalid.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles().AppendEmpty().Samples().AppendEmpty()
	sample.Values().Append(1)
	sample.SetStackIndex(999)
	data, err := new(pprofile.ProtoMarshaler).MarshalProfiles(invalid)
	require.NoError(t, err)
	response, err := http.Post(fmt.Sprintf("http://127.0.0.1:%d/v1development/profiles", otlp), "application/x-protobuf", bytes.NewReader(data))
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusBadRequest, response.StatusCode)
	assert.EqualValues(t, 1, a.metric("cumulative_merge_invalid_messages"))
}

func TestAScrapedServiceIsThePerfReceiversTargetAndItsCPUCountsOnceInABackend(t *testing.T) {
	server, backend, top := testbed.NewPprofServer(t), fakebackend.Pyroscope(t, "", nil), testbed.NewCgroup(t)
	program := server.Stop()
	a := newAgent(t)
	a.config = fmt.Sprintf(`{
		receivers: {pprof_scrape: {collection_interval: 1s, targets: [{endpoint: "http://%s", attributes: {service.name: api}}]}},
		processors: {cumulative_merge: {}}, exporters: {pyroscope: {endpoint: "http://%s"}},
		service: {pipelines: {profiles: {receivers: [perf, pprof_scrape], processors: [cumulative_merge], exporters: [pprof, pyroscope]}}}}`, server.Address, backend.Address)
	a.start(only(top) + ", attributes: {host.name: node-1}")

	// It restarts in another unit, and then in a cgroup that the perf receiver does not watch.
	const unwatched = ""
	want := map[string]bool{}
	for _, unit := range []string{"blue.service", "green.service", unwatched} {
		cgroup, path := testbed.NewCgroup(t), ""
		names := []string{"api process_cpu ", "api goroutine ", "api memory "}
		if unit != unwatched {
			cgroup = top.Child(unit)
			path = "node-1" + cgroup.Path
			names = []string{strings.TrimSuffix(unit, ".service") + " process_cpu ", "api scraped_cpu ", "api goroutine ", "api memory "}
		}
		process := cgroup.Start(program, server.Address)
		process.Line()
		server.Get("/spin")
		for _, name := range names {
			want[name+path] = true
		}
		got := map[string]bool{}
		testbed.WaitFor(t, "each profile of "+cgroup.Path, func() bool {
			for _, p := range backend.Profiles() {
				where := p.Labels["cgroup_path"]
				if where != "" {
					where = p.Labels["host_name"] + where
				}
				got[p.Labels["service_name"]+" "+p.Labels["__name__"]+" "+where] = true
			}
			return len(got) >= len(want)
		})
		require.Equal(t, want, got)
		process.Kill()
	}
}

func TestTheExamplesAreValid(t *testing.T) {
	files, err := filepath.Glob("../../examples/*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		out, err := exec.Command(binary(t), "validate", "--config", file).CombinedOutput()
		assert.NoError(t, err, "%s: %s", file, out)
	}
}
