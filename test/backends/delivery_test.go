package backends

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter/exporterhelper"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

const smallParts = "limits: {size_kib: 16}, "

func (r *running) waitForSent(samples int) {
	testbed.WaitFor(r.t, "the samples to be sent", func() bool { return r.count("sent_profile_samples") >= int64(samples) })
}

func TestALargeProfileArrivesWholeInPartsThatFit(t *testing.T) {
	pd, want := fakebackend.Stacks("api", start, 100_000)
	pd.MarkReadOnly()
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		require.NoError(t, b.start(t, server.Address, noQueue, nil).exporter.ConsumeProfiles(t.Context(), pd))
		assert.Equal(t, want, server.Folded())
		milliseconds := map[int64]bool{}
		for _, p := range server.Profiles() {
			milliseconds[p.TimeNanos/1e6] = true
			assert.WithinDuration(t, start, time.Unix(0, p.TimeNanos), time.Second)
		}
		if b.name == "pyroscope" {
			assert.Len(t, milliseconds, len(server.Profiles()), "parts with one time would pass for replicas")
		} else {
			assert.Len(t, milliseconds, 1)
		}
	})
}

func TestARetryRepeatsNoPartThatGotThrough(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		server.Behave(func(n int64) fakebackend.Behaviour {
			return []fakebackend.Behaviour{fakebackend.Overloaded, fakebackend.Store}[n%2]
		})
		r := b.start(t, server.Address, smallParts+quickRetry, nil)
		pd, want := fakebackend.Stacks("api", start, 300)
		r.send(pd)
		r.waitForSent(300)
		r.stop()
		assert.Equal(t, want, server.Folded())
		assert.Greater(t, server.Requests.Load(), int64(10))
		assert.Positive(t, r.count(b.name+"_sent_size"))
	})
}

func TestASenderThatRepeatsAMessageAddsOnlyWhatWasMissing(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		server.Behave(func(n int64) fakebackend.Behaviour {
			return map[int64]fakebackend.Behaviour{3: fakebackend.Overloaded}[n]
		})
		r := b.start(t, server.Address, smallParts+noQueue, nil)
		pd, want := fakebackend.Stacks("api", start, 300)
		err := r.offer(pd)
		require.ErrorContains(t, err, "slow down")
		require.False(t, consumererror.IsPermanent(err))
		gotThrough := len(server.Folded())
		require.Positive(t, gotThrough)

		r.send(pd)
		assert.Equal(t, want, server.Folded())
		assert.EqualValues(t, gotThrough, r.count(b.name+"_dropped_samples", "duplicate"))
	})
}

func TestARefusedPartIsCountedAndCostsNoOther(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		server.Behave(func(n int64) fakebackend.Behaviour { return map[int64]fakebackend.Behaviour{2: fakebackend.Refuse}[n] })
		r := b.start(t, server.Address, smallParts+"sending_queue: {enabled: false}", nil)
		pd, _ := fakebackend.Stacks("api", start, 300)
		err := r.offer(pd)
		require.ErrorContains(t, err, "refused")
		assert.True(t, consumererror.IsPermanent(err))
		failed := r.count("send_failed_profile_samples")
		assert.Less(t, failed, int64(50))
		assert.Len(t, server.Folded(), 300-int(failed))
	})
}

func TestABackendThatHangsCostsABoundedQueueAndHoldsUpNoShutdown(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		server.Always(fakebackend.Hang)
		// With this timeout, a shutdown that waited for an answer would never end.
		r := b.start(t, server.Address, smallParts+"timeout: 24h, sending_queue: {queue_size: 100000}", nil)
		for i := range 10 {
			pd, _ := fakebackend.Stacks("api", start.Add(time.Duration(i)*time.Minute), 300)
			if err := r.offer(pd); i == 0 {
				require.NoError(t, err)
			} else if i == 9 {
				require.ErrorIs(t, err, exporterhelper.ErrQueueIsFull)
			}
		}
		testbed.WaitFor(t, "a request", func() bool { return server.Requests.Load() > 0 })
		stopping := time.Now()
		r.stop()
		assert.Less(t, time.Since(stopping), 30*time.Second, "Kubernetes would have killed it")
		assert.EqualValues(t, 3000, r.count("enqueue_failed_profile_samples")+r.count("send_failed_profile_samples"))
	})
}

func TestAShutdownSendsWhatIsQueued(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		r := b.start(t, server.Address, smallParts, nil)
		pd, want := fakebackend.Stacks("api", start, 100)
		r.send(pd)
		r.stop()
		assert.Equal(t, want, server.Folded())
	})
}

func TestAPersistentQueueCarriesOnlyTheUnsentPartsOverARestart(t *testing.T) {
	for name, fault := range map[string]fakebackend.Behaviour{"hang": fakebackend.Hang, "overload": fakebackend.Overloaded} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
				server.Behave(func(n int64) fakebackend.Behaviour { return map[bool]fakebackend.Behaviour{true: fault}[n > 3] })
				storage := withExtension(t, filestorage.NewFactory(), fmt.Sprintf("directory: %q", t.TempDir()))
				const settings = smallParts + "sending_queue: {storage: file_storage, num_consumers: 2}"
				r := b.start(t, server.Address, settings, storage)
				pd, want := fakebackend.Stacks("api", start, 300)
				r.send(pd)
				testbed.WaitFor(t, "the fault", func() bool { return server.Requests.Load() >= 5 })
				r.stop()
				left := 300 - len(server.Folded())
				require.True(t, 0 < left && left < 300, "%d samples are left", left)

				server.Always(fakebackend.Store)
				r = b.start(t, server.Address, settings, storage)
				r.waitForSent(left)
				r.stop()
				assert.Equal(t, want, server.Folded())
			})
		})
	}
}

func TestABackendThatIsDownGetsEverythingWhenItStarts(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, _ *fakebackend.Server) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		require.NoError(t, listener.Close())
		r := b.start(t, listener.Addr().String(), smallParts+quickRetry, nil)
		pd, want := fakebackend.Stacks("api", start, 300)
		r.send(pd)
		testbed.WaitFor(t, "retries", func() bool { return r.logs.FilterMessageSnippet("Will retry").Len() > 20 })
		assert.Equal(t, 1, r.logs.FilterMessage("The backend is not taking profiles").Len())

		server := b.serve(t, listener.Addr().String(), nil)
		r.waitForSent(300)
		assert.Equal(t, want, server.Folded())
	})
}

// BenchmarkExport is the cost of converting, splitting and compressing, in the sender's goroutine.
func BenchmarkExport(b *testing.B) {
	server := pyroscope.serve(b, "", nil)
	server.Always(fakebackend.Hang)
	r := pyroscope.start(b, server.Address, "sending_queue: {queue_size: 4000000000, num_consumers: 1}", nil)
	pd, _ := fakebackend.Stacks("api", start, 100_000)
	p := pd.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles().At(0)
	b.ReportAllocs()
	for b.Loop() {
		p.SetTime(p.Time() + 1e9)
		require.NoError(b, r.exporter.ConsumeProfiles(b.Context(), pd))
	}
}
