//go:build linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

// startConfigs runs the binary on configurations other than builtin:local, each merged over the last.
func startConfigs(t testing.TB, configs ...string) *agent {
	t.Helper()
	a := newAgent(t)
	log, err := os.Create(filepath.Join(a.dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	var arguments []string
	for _, config := range append(configs, fmt.Sprintf(
		`yaml:{service: {telemetry: {metrics: {readers: [{pull: {exporter: {prometheus: {host: 127.0.0.1, port: %d}}}}]}}}}`, a.metrics)) {
		arguments = append(arguments, "--config", config)
	}
	a.cgroup = testbed.NewCgroup(t)
	a.Process = a.cgroup.StartLogged(log, binary(t), arguments...)
	t.Cleanup(func() {
		if log := a.log(); t.Failed() {
			t.Log(log[max(0, len(log)-4000):])
		}
	})
	testbed.WaitFor(t, "the Collector to be ready", func() bool {
		log := a.log()
		require.NotContains(t, log, "\nError: ")
		return strings.Contains(log, "Everything is ready")
	})
	return a
}

func freeAddress(t testing.TB) string { return fmt.Sprintf("127.0.0.1:%d", freePort(t)) }

// startGateway runs the example, and returns the address at which it takes OTLP.
func startGateway(t testing.TB, backend *fakebackend.Server) (*agent, string) {
	address := freeAddress(t)
	t.Setenv("LISTEN", address)
	t.Setenv("BACKEND", backend.Address)
	t.Setenv("QUEUE_DIRECTORY", t.TempDir())
	return startConfigs(t, "../../examples/fleet-gateway.yaml"), address
}

// otlpSender returns a function that sends a message over gRPC.
func otlpSender(t testing.TB, address string) func(pprofile.Profiles) error {
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = connection.Close() })
	return func(pd pprofile.Profiles) error {
		_, err := pprofileotlp.NewGRPCClient(connection).Export(t.Context(), pprofileotlp.NewExportRequestFromProfiles(pd), grpc.WaitForReady(true))
		return err
	}
}

// startKafka points KAFKA_BROKER at franz-go's in-memory broker, and returns a function that reads the topic from its start.
func startKafka(t testing.TB, received *atomic.Int64) func() []pprofile.Profiles {
	const topic = "otlp_profiles"
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, topic),
		kfake.ListenFn(func(string, string) (net.Listener, error) { return fakebackend.Listen(t, "", received), nil }))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	t.Setenv("KAFKA_BROKER", cluster.ListenAddrs()[0])
	return func() (messages []pprofile.Profiles) {
		consumer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics(topic))
		require.NoError(t, err)
		defer consumer.Close()
		fetches := consumer.PollFetches(t.Context())
		require.NoError(t, fetches.Err())
		for _, record := range fetches.Records() {
			pd, err := new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(record.Value)
			require.NoError(t, err)
			messages = append(messages, pd)
		}
		return messages
	}
}

// startBusyAgent runs an agent's example on a service named shop, which spends its time in main.alpha.
func startBusyAgent(t *testing.T, example string) *agent {
	top := testbed.NewCgroup(t)
	top.Child("shop.service").Start(testbed.GoWorkload(t), "alpha", "3600000")
	return startConfigs(t, "../../examples/"+example, fmt.Sprintf("yaml:{receivers: {perf: {%s}}}", only(top)))
}

func holdsAlpha(backend *fakebackend.Server) bool {
	for stack := range backend.Folded() {
		if strings.Contains(stack, ";main.alpha") {
			return true
		}
	}
	return false
}

func TestTheFleetExamplesCarryProfilesThroughAGateway(t *testing.T) {
	backend := fakebackend.Pyroscope(t, "", nil)
	_, address := startGateway(t, backend)
	t.Setenv("GATEWAY", address)
	startBusyAgent(t, "fleet-agent.yaml")
	testbed.WaitFor(t, "the workload's function", func() bool { return holdsAlpha(backend) })
	assert.Subset(t, backend.Profiles()[0].Labels, map[string]string{"__name__": "process_cpu", "service_name": "shop"})
}

func TestTheFleetExamplesCarryProfilesThroughKafka(t *testing.T) {
	backend, consume := fakebackend.Pyroscope(t, "", nil), startKafka(t, new(atomic.Int64))
	_, address := startGateway(t, backend)
	a := startBusyAgent(t, "fleet-agent-kafka.yaml")
	testbed.WaitFor(t, "samples", func() bool {
		return a.count("samples_delivered") > 100 && a.metric("exporter_sent_profile_samples") > 0
	})

	var want int64
	send := otlpSender(t, address)
	for _, pd := range consume() {
		want += int64(testbed.FromOTLP(pd).CPU())
		require.NoError(t, send(pd))
	}
	require.Positive(t, want)
	testbed.WaitFor(t, "all that Kafka held", func() bool { return backend.Total() >= want })
	assert.Equal(t, want, backend.Total())
	assert.Equal(t, "shop", backend.Profiles()[0].Labels["service_name"])
}
