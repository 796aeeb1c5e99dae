package cumulativemergeprocessor

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/store"
)

var errDown = errors.New("the backend is down")

func (h *harness) fail(err error, pd pprofile.Profiles) {
	h.answer = func(pprofile.Profiles) error { return err }
	require.ErrorIs(h.t, h.try(pd), err)
	h.answer = nil
}

func TestDuplicateAndLateMessagesAddNothing(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=1"))
	assert.Equal(t, values{"a": 4, "b": 1}, h.delta(allocations(2, "a=5", "b=1")))
	assert.Empty(t, h.delta(allocations(2, "a=5", "b=1")))
	assert.Empty(t, h.delta(allocations(1, "a=2")))
	assert.Equal(t, values{"a": 1}, h.delta(allocations(3, "a=6", "b=1")))
	assert.Equal(t, []int64{1, 1, 0}, []int64{h.count("profiles", "duplicate"), h.count("profiles", "out_of_order"), h.count("resets")})
}

func TestAFailedDeltaGoesAgainOnce(t *testing.T) {
	for name, retry := range map[string]func(failed pprofile.Profiles) pprofile.Profiles{
		"with a copy of the message": func(pprofile.Profiles) pprofile.Profiles { return message(t, allocations(1, "a=3")) },
		"with the message itself":    func(failed pprofile.Profiles) pprofile.Profiles { return failed },
		"with the next message":      func(pprofile.Profiles) pprofile.Profiles { return message(t, allocations(2, "a=3")) },
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t)
			h.delta(allocations(0, "a=1"))
			failed := message(t, allocations(1, "a=3"))
			h.fail(errDown, failed)
			assert.Equal(t, values{"a": 2}, total(h.send(retry(failed))))
			assert.Equal(t, values{"a": 4}, h.delta(allocations(3, "a=7")))
		})
	}
}

// With two exporters, one can store a message that the other fails.
func TestTheStoreCountsOnceWhatItTookFromAFailedMessage(t *testing.T) {
	s, err := store.Open(t.TempDir(), store.Options{MaxAge: 1 << 60, MaxSize: 1 << 30})
	require.NoError(t, err)
	defer s.Close()
	h, stored := start(t), 0
	h.answer = func(pd pprofile.Profiles) error {
		appended, err := s.Append(t.Context(), pd)
		require.NoError(t, err)
		stored += appended.Stored
		return errDown
	}
	for i := range 4 {
		_ = h.try(message(t, allocations(i, "a="+strconv.Itoa(i+1))))
	}
	assert.Equal(t, 3, stored)
}

func TestALongOutageLosesNothingAndHoldsLittle(t *testing.T) {
	h := start(t)
	at := func(i int) pprofile.Profiles { return message(t, allocations(i, "a="+strconv.Itoa(i+1))) }
	h.send(at(0))
	for i := 1; i < 100; i++ {
		h.fail(errDown, at(i))
	}
	assert.Less(t, h.count("memory_used"), int64(2<<10))
	out := slices.Concat(h.send(at(100)), h.send(at(101)))
	assert.Equal(t, values{"a": 101}, total(out))
	for i := 1; i < len(out); i++ {
		assert.Equal(t, out[i-1].end, out[i].start)
	}
}

func TestDeltasThatCannotGoAgainAreCounted(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=1"))
	h.fail(consumererror.NewPermanent(errDown), message(t, allocations(1, "a=2")))
	assert.Equal(t, values{"a": 1}, h.delta(allocations(2, "a=3")))
	h.fail(errDown, message(t, allocations(3, "a=4")))
	assert.Empty(t, h.delta(allocations(4, "other=1")))
	assert.Equal(t, []int64{1, 1}, []int64{h.count("lost_deltas", "refused"), h.count("lost_deltas", "reset")})
}

func TestAnyOrderOfRetriesAndFailuresAddsUpToLastMinusFirst(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := func(i int) pprofile.Profiles {
			samples := []string{fmt.Sprint("a=", 1+i*i)}
			if i > 3 {
				samples = append(samples, fmt.Sprint("late=", i/2))
			}
			return message(t, allocations(i, samples...))
		}
		// A failure may come before the backend stores a message, or after.
		h, backend := start(t), map[pprofile.ProfileID]output{}
		acknowledged := map[pprofile.ProfileID]bool{}
		fate := "ok"
		h.answer = func(pd pprofile.Profiles) error {
			for _, o := range flatten(t, pd) {
				require.False(t, acknowledged[o.id], "sent again after success")
				if earlier, ok := backend[o.id]; ok {
					require.Equal(t, earlier, o)
				}
				if acknowledged[o.id] = fate == "ok"; fate != "lost" {
					backend[o.id] = o
				}
			}
			if fate != "ok" {
				return errDown
			}
			return nil
		}
		h.send(at(0))
		for step := range rapid.IntRange(0, 30).Draw(t, "steps") {
			fate = rapid.SampledFrom([]string{"lost", "stored", "lost", "stored", "ok"}).Draw(t, "fate")
			_ = h.try(at(max(0, step-rapid.IntRange(0, 3).Draw(t, "lateness"))))
		}
		fate = "ok"
		require.NoError(t, h.try(at(40)))
		require.NoError(t, h.try(at(40)))
		require.Equal(t, values{"a": 1600, "late": 20}, total(slices.Collect(maps.Values(backend))))
	})
}

func TestABlockedDeliveryHoldsUpNoOther(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=1"))
	h.send(from("db", message(t, allocations(0, "a=1"))))
	entered, release := make(chan struct{}), make(chan struct{})
	h.answer = func(pd pprofile.Profiles) error {
		if out := flatten(t, pd); len(out) == 1 && out[0].end.Equal(second(1)) {
			close(entered)
			<-release
			return errDown
		}
		return nil
	}
	var blocked sync.WaitGroup
	blocked.Go(func() { assert.ErrorIs(t, h.try(message(t, allocations(1, "a=2"))), errDown) })
	<-entered
	assert.Equal(t, values{"a": 8}, total(h.send(from("db", message(t, allocations(2, "a=9"))))))
	assert.Equal(t, values{"a": 10}, h.delta(allocations(2, "a=12")))
	close(release)
	blocked.Wait()
	assert.Equal(t, values{"a": 101}, h.delta(allocations(3, "a=112")))
}

func TestConcurrentSendersOfTheSameSeries(t *testing.T) {
	h := start(t)
	at := func(service, i int) pprofile.Profiles {
		return from(strconv.Itoa(service), message(t, allocations(i, "a="+strconv.Itoa(i+1))))
	}
	for service := range 3 {
		h.send(at(service, 0))
	}
	var senders sync.WaitGroup
	for sender := range 12 {
		senders.Go(func() {
			for i := range 201 {
				assert.NoError(t, h.try(at(sender%3, i)))
			}
		})
	}
	senders.Wait()
	assert.Equal(t, values{"a": 3 * 200}, total(h.send(at(0, 0))))
}

func TestAnInvalidMessageIsRefusedAndChangesNothing(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=1"))
	bad := message(t, allocations(1, "a=2"))
	broken := bad.ResourceProfiles().AppendEmpty()
	bad.ResourceProfiles().At(0).CopyTo(broken)
	broken.ScopeProfiles().At(0).Profiles().At(0).Samples().At(0).SetStackIndex(999)
	err := h.try(bad)
	assert.True(t, consumererror.IsPermanent(err))
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
	assert.ErrorContains(t, err, "index 999 is outside stack_table")
	assert.Equal(t, values{"a": 2}, h.delta(allocations(2, "a=3")))
	assert.EqualValues(t, 1, h.count("invalid_messages"))
}

func FuzzProcessor(f *testing.F) {
	wire := func(pd pprofile.Profiles) []byte {
		data, err := new(pprofile.ProtoMarshaler).MarshalProfiles(pd)
		require.NoError(f, err)
		return data
	}
	f.Add(wire(message(f, allocations(0, "a;b=1", "c=4"))), wire(message(f, allocations(1, "a;b=2", "c=4", "d=1"), "profile.temporality", "cumulative")), true)
	f.Fuzz(func(t *testing.T, first, second []byte, fails bool) {
		h := start(t, func(c *Config) { c.InitialValue = "keep" })
		for i, data := range [][]byte{first, second, second} {
			pd, err := new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(data)
			if err != nil {
				return
			}
			given := map[pprofile.ProfileID]bool{}
			for p := range otlpprofile.All(pd) {
				given[p.ProfileID()] = true
			}
			h.answer = func(out pprofile.Profiles) error {
				require.NoError(t, otlpprofile.Validate(out))
				for p := range otlpprofile.All(out) {
					for _, s := range p.Samples().All() {
						require.True(t, given[p.ProfileID()] || otlpprofile.SampleValue(s) > 0)
					}
				}
				if fails && i == 1 {
					return errDown
				}
				return nil
			}
			_ = h.try(pd)
		}
	})
}
