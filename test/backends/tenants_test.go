package backends

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
	"github.com/otelcol-perf/otelcol-perf/internal/viewer/status"
)

func (r *running) assertBlames(b backend, service, reason string) {
	lines := r.logs.FilterMessageSnippet("at fault").All()
	require.Len(r.t, lines, 1)
	assert.Contains(r.t, fmt.Sprint(lines[0].ContextMap()), "service.name:"+service)
	assert.True(r.t, slices.ContainsFunc(status.Current().Faults, func(f status.Fault) bool {
		return f.Component == b.name && f.Labels["service.name"] == service && f.Reason == reason
	}))
}

func TestASamplesLabelsNeverPassForItsResources(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		// The resource has the first, lacks the second, and loses the third for room and the fourth by exclusion.
		for _, key := range []string{"service.name", "k8s_pod_name", "team", "zone-of-disk", "__name__"} {
			pd := storetest.Message(one(storetest.Profile{}))
			attributes := pd.ResourceProfiles().At(0).Resource().Attributes()
			attributes.PutStr("team", "shop")
			attributes.PutStr("zone.of.disk", "a")
			for i := range 100 {
				attributes.PutStr(fmt.Sprint("a", i), "x")
			}
			forged := otlpprofile.Tables{ProfilesDictionary: pd.Dictionary()}.EnsureAttribute(key, "payments")
			for p := range otlpprofile.All(pd) {
				p.Samples().At(0).AttributeIndices().FromRaw([]int32{forged})
			}
			r := b.start(t, server.Address, noQueue+", exclude_attributes: [zone.*]", nil)
			r.send(pd)
			profiles := server.Profiles()
			p := profiles[len(profiles)-1]
			var names []string
			for name, value := range p.Labels {
				if value == "payments" {
					names = append(names, name)
				}
			}
			for name := range p.Sample[0].Label {
				names = append(names, name)
			}
			assert.Equal(t, []string{"exported_" + strings.NewReplacer(".", "_", "-", "_").Replace(key)}, names)
			r.assertBlames(b, "api", "label_renamed")
		}
	})
}

func TestAServiceThatFloodsTheQueueLeavesRoomForOthers(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		server.Always(fakebackend.Overloaded)
		r := b.start(t, server.Address, smallParts+quickRetry+", sending_queue: {queue_size: 200000, num_consumers: 1}", nil)
		modest := func(i int) pprofile.Profiles {
			return storetest.Message(storetest.Profile{Service: "modest", Start: start.Add(time.Duration(i) * time.Minute), Samples: []storetest.Sample{{Stack: "modest", Value: 1}}})
		}
		var err error
		for i := range 20 {
			r.send(modest(i))
			flood, _ := fakebackend.Stacks("flood", start.Add(time.Duration(i)*time.Minute), 300)
			err = r.offer(flood)
		}
		require.ErrorIs(t, err, exporterhelper.ErrQueueIsFull)
		assert.False(t, consumererror.IsPermanent(err))
		r.assertBlames(b, "flood", "over_share")

		server.Always(fakebackend.Store)
		r.waitForSent(20 + 20*300 - int(r.count(b.name+"_dropped_samples", "over_share")))
		assert.EqualValues(t, 20, server.Folded()["modest"])
		flood, _ := fakebackend.Stacks("flood", start.Add(time.Hour), 300)
		r.send(flood)
	})
}

func TestARefusalCostsNoOtherServiceInTheMessage(t *testing.T) {
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		server.Behave(func(n int64) fakebackend.Behaviour { return map[int64]fakebackend.Behaviour{1: fakebackend.Refuse}[n] })
		good := one(storetest.Profile{})
		good.Service = "good"
		require.Error(t, b.start(t, server.Address, noQueue, nil).offer(storetest.Message(one(storetest.Profile{}), good)))
		require.Len(t, server.Profiles(), 1)
		assert.Equal(t, "good", server.Profiles()[0].Labels["service_name"])
	})
}

func TestUnlikeThingsHaveDifferentTypes(t *testing.T) {
	marked := func(sampleType, unit, name string, mark ...string) storetest.Profile {
		return one(storetest.Profile{Type: sampleType, Unit: unit, Attributes: map[string]string{otlpprofile.KeyName: name, mark[0]: mark[1]}})
	}
	eachBackend(t, func(t *testing.T, b backend, server *fakebackend.Server) {
		empty := marked("delay", "nanoseconds", "mutex", otlpprofile.KeyTemporality, otlpprofile.Delta)
		empty.Samples = nil
		b.start(t, server.Address, noQueue, nil).send(storetest.Message(empty,
			marked("cpu", "nanoseconds", "cpu", otlpprofile.KeyAlsoSampled, "true"),
			marked("space", "bytes", "heap", otlpprofile.KeyTemporality, otlpprofile.Gauge),
			marked("alloc_space", "bytes", "heap", otlpprofile.KeyTemporality, otlpprofile.Gauge),
			marked("inuse_space", "bytes", "heap", otlpprofile.KeyTemporality, otlpprofile.Delta)))
		assert.ElementsMatch(t, map[string][]string{
			"pyroscope": {
				"scraped_cpu:cpu:nanoseconds:cpu:nanoseconds:delta", "memory:inuse_space:bytes:space:bytes",
				"memory:gauge_alloc_space:bytes:alloc_space:bytes", "memory:delta_inuse_space:bytes:inuse_space:bytes:delta",
			},
			"parca": {
				"scraped_cpu:cpu:nanoseconds:cpu:nanoseconds:delta", "memory:space:bytes:space:bytes",
				"memory:alloc_space:bytes:alloc_space:bytes", "memory:inuse_space:bytes:inuse_space:bytes:delta",
			},
		}[b.name], types(server))
	})
}
