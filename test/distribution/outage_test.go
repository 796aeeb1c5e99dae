//go:build e2e && linux && (amd64 || arm64)

package distribution

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

const outage = 10 * time.Minute

// relay is a configuration that takes OTLP, and writes it to both backends with some settings.
func relay(otlp, pyroscope, parca, settings string) string {
	return fmt.Sprintf(`yaml:{receivers: {otlp: {protocols: {grpc: {endpoint: %q, max_recv_msg_size_mib: 64}}}},
		exporters: {pyroscope: {endpoint: %[2]q, %[4]s}, parca: {endpoint: %[3]q, %[4]s}},
		service: {pipelines: {profiles: {receivers: [otlp], exporters: [pyroscope, parca]}}}}`, otlp, pyroscope, parca, settings)
}

// eachSecond calls do with the time since it began, until that is the outage's length.
func eachSecond(do func(elapsed time.Duration)) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for start := time.Now(); time.Since(start) < outage; <-ticker.C {
		do(time.Since(start))
	}
}

func TestTenMinutesOfBackendsThatHangCostFlatMemoryAndCountedDrops(t *testing.T) {
	t.Parallel()
	pyroscope, parca, otlp := fakebackend.Pyroscope(t, "", nil), fakebackend.Parca(t, "", nil), freeAddress(t)
	pyroscope.Always(fakebackend.Hang)
	parca.Always(fakebackend.Hang)
	a, send := startConfigs(t, relay(otlp, pyroscope.Address, parca.Address, "")), otlpSender(t, otlp)

	const stacks = 6000 // which fill the default queues in about four minutes
	var peaks [outage/time.Minute + 1]float64
	offered := 0
	eachSecond(func(elapsed time.Duration) {
		pd, _ := fakebackend.Stacks("api", time.Now(), stacks)
		if err := send(pd); err != nil {
			require.ErrorContains(t, err, "queue is full")
		}
		offered += stacks
		peaks[elapsed/time.Minute] = max(peaks[elapsed/time.Minute], a.anonymousMiB())
	})
	t.Logf("peak anonymous MiB by minute: %.0f", peaks[:10])
	assert.Less(t, max(peaks[8], peaks[9]), 1.1*max(peaks[5], peaks[6]))
	for _, name := range []string{`exporter="pyroscope"`, `exporter="parca"`} {
		assert.LessOrEqual(t, a.metric("exporter_queue_size", name), float64(32*mib))
		assert.Greater(t, a.metric("exporter_enqueue_failed_profile_samples", name), float64(offered)/3)
		assert.Zero(t, a.metric("exporter_send_failed_profile_samples", name), "nothing that was queued is given up")
	}

	// Waiting out each queued request would take longer than any test may.
	stopping := time.Now()
	require.NoError(t, syscall.Kill(a.PID, syscall.SIGTERM))
	a.Wait()
	assert.Less(t, time.Since(stopping), 30*time.Second, "Kubernetes would have killed it")
}

func TestTenMinutesOfBackendsThatAreDownLoseNothingWithAPersistentQueue(t *testing.T) {
	t.Parallel()
	pyroscope, parca, otlp := freeAddress(t), freeAddress(t), freeAddress(t)
	configs := []string{
		relay(otlp, pyroscope, parca, "sending_queue: {storage: file_storage}"),
		fmt.Sprintf("yaml:{extensions: {file_storage: {directory: %q}}, service: {extensions: [file_storage]}}", t.TempDir()),
	}
	a, send := startConfigs(t, configs...), otlpSender(t, otlp)
	want, killed := map[string]int64{}, false
	eachSecond(func(elapsed time.Duration) {
		// This is after the five minutes at which the Collector's usual retries end.
		if elapsed > 7*time.Minute && !killed {
			a.Kill()
			a, killed = startConfigs(t, configs...), true
		}
		pd, values := fakebackend.Stacks("api", time.Now(), 300)
		require.NoError(t, send(pd))
		for stack, value := range values {
			want[stack] += value
		}
	})
	servers := []*fakebackend.Server{fakebackend.Pyroscope(t, pyroscope, nil), fakebackend.Parca(t, parca, nil)}
	testbed.WaitFor(t, "the queues to empty", func() bool { return a.metric("exporter_queue_size") == 0 })
	require.NoError(t, syscall.Kill(a.PID, syscall.SIGTERM))
	a.Wait()
	for _, server := range servers {
		assert.Equal(t, want, server.Folded())
	}
}
