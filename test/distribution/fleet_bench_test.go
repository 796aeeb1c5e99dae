//go:build linux && (amd64 || arm64)

package distribution

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"google.golang.org/grpc"

	_ "go.opentelemetry.io/collector/config/configgrpc" // registers zstd

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

type otlpSink struct {
	pprofileotlp.UnimplementedGRPCServer
}

func (*otlpSink) Export(context.Context, pprofileotlp.ExportRequest) (pprofileotlp.ExportResponse, error) {
	return pprofileotlp.NewExportResponse(), nil
}

// BenchmarkFleet measures the bytes that one node sends by each route, and what its profiles cost a
// gateway. A node with more busy cores than this machine is stood in for by sampling faster.
func BenchmarkFleet(b *testing.B) {
	testbed.NeedRoot(b)
	goroot := strings.TrimSpace(testbed.Run(b, "go", "env", "GOROOT"))
	sources := goroot + "/src/net/http/*.go"
	programs := []string{
		testbed.GoWorkload(b) + " varied 3600000",
		goroot + "/bin/gofmt -l " + goroot + "/src/go/types",
		"gcc -O2 -S -o /dev/null ../../internal/testbed/testdata/workload.c",
		`python3 -c 'import ast, inspect, argparse; s = inspect.getsource(argparse); [ast.dump(ast.parse(s)) for _ in range(99)]'`,
		`perl -ne '$n{$_}++ for /\w+/g' ` + sources,
		"git log -p",
		"cat " + sources + " | gzip",
		"sort " + sources,
	}
	for _, tool := range []string{"gcc", "python3", "perl", "git", "gzip", "sort"} {
		testbed.Run(b, tool, "--version")
	}
	for _, node := range []struct{ busyCores, services int }{{2, 8}, {16, 32}} {
		b.Run(fmt.Sprintf("%d-cores/%d-services", node.busyCores, node.services), func(b *testing.B) {
			top := testbed.NewCgroup(b)
			var services []*testbed.Cgroup
			for i := range node.services {
				services = append(services, top.Child(fmt.Sprintf("job-%d.service", i)))
			}
			// Ending a shell would leave its children running.
			stop := func() { require.NoError(b, os.WriteFile(top.Dir+"/cgroup.kill", []byte("1"), 0)) }
			defer stop()
			for i, service := range services {
				service.Start("sh", "-c", "while :; do "+programs[i%len(programs)]+"; done > /dev/null")
			}
			frequency := max(1, 19*node.busyCores/runtime.NumCPU())
			messages := measureRoutes(b, fmt.Sprintf(`samplers: [{frequency: %d}], cpu_budget_percent: 50, cgroups: {include: ["%s/**"]}`, frequency, top.Path))
			stop()
			measureGateway(b, messages)
			b.ReportMetric(0, "ns/op")
		})
	}
}

// measureRoutes has one agent send the same profiles every way, and counts the bytes above TCP.
func measureRoutes(b *testing.B, receiver string) []pprofile.Profiles {
	var otlp, kafka atomic.Int64
	consume, listener, sink := startKafka(b, &kafka), fakebackend.Listen(b, "", &otlp), grpc.NewServer()
	pprofileotlp.RegisterGRPCServer(sink, &otlpSink{})
	go func() { _ = sink.Serve(listener) }()
	defer sink.Stop()
	b.Setenv("GATEWAY", listener.Addr().String())
	pyroscope, parca := fakebackend.Pyroscope(b, "", nil), fakebackend.Parca(b, "", nil)
	a := startConfigs(b, "../../examples/fleet-agent.yaml", "../../examples/fleet-agent-kafka.yaml", fmt.Sprintf(`yaml:{
		receivers: {perf: {%s}}, exporters: {pyroscope: {endpoint: %q}, parca: {endpoint: %q}},
		service: {pipelines: {profiles: {exporters: [otlp_grpc, kafka, pyroscope, parca]}}}}`, receiver, pyroscope.Address, parca.Address))
	defer a.Kill()

	const megabytesPerDay = float64(24*time.Hour/window) / 1e6
	totals := func() map[string]float64 {
		var plain bytes.Buffer
		for _, p := range pyroscope.Profiles() {
			require.NoError(b, p.WriteUncompressed(&plain))
		}
		return map[string]float64{
			"OTLP-MB/day":                   float64(otlp.Load()) * megabytesPerDay,
			"Kafka-MB/day":                  float64(kafka.Load()) * megabytesPerDay,
			"Parca-MB/day":                  float64(parca.Received.Load()) * megabytesPerDay,
			"Pyroscope-MB/day":              float64(pyroscope.Received.Load()) * megabytesPerDay,
			"Pyroscope-uncompressed-MB/day": float64(plain.Len()) * megabytesPerDay,
			"Pyroscope-requests/s":          float64(pyroscope.Requests.Load()) / window.Seconds(),
			"samples/s":                     a.count("samples_delivered") / window.Seconds(),
		}
	}
	// The window starts and ends between two exports.
	time.Sleep(interval + interval/2)
	end, before := time.After(window), totals()
	<-end
	for unit, total := range totals() {
		b.ReportMetric(total-before[unit], unit)
	}
	require.Zero(b, a.metric("exporter_send_failed")+a.metric("exporter_enqueue_failed"))
	return consume()
}

// measureGateway sends a node's messages as if many nodes had.
func measureGateway(b *testing.B, messages []pprofile.Profiles) {
	const nodes = 30
	backend := fakebackend.Pyroscope(b, "", nil)
	gateway, address := startGateway(b, backend)
	send, before := otlpSender(b, address), gateway.cgroup.CPUTime()
	var total int64
	var size int
	intervals := map[time.Time]bool{}
	for _, pd := range messages {
		total += int64(testbed.FromOTLP(pd).CPU())
		size += new(pprofile.ProtoMarshaler).ProfilesSize(pd)
		for p := range otlpprofile.All(pd) {
			intervals[p.Time().AsTime()] = true
		}
		for node := range nodes {
			own := pprofile.NewProfiles()
			pd.CopyTo(own)
			for _, resource := range own.ResourceProfiles().All() {
				resource.Resource().Attributes().PutStr("host.name", fmt.Sprint("node-", node))
			}
			require.NoError(b, send(own))
		}
	}
	testbed.WaitFor(b, "the queue to empty", func() bool { return gateway.metric("exporter_queue_size") == 0 })
	spent, covered := gateway.cgroup.CPUTime()-before, interval.Seconds()*float64(len(intervals))
	require.Equal(b, nodes*total, backend.Total())
	b.ReportMetric(1000*spent.Seconds()/nodes/covered, "gateway-cores/1000-nodes")
	b.ReportMetric(float64(size)/covered*(24*time.Hour).Seconds()/1e6, "OTLP-uncompressed-MB/day")
}
