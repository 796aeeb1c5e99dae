package cumulativemergeprocessor

import (
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

type values = map[string]int64

func firstProfile(pd pprofile.Profiles) pprofile.Profile {
	return pd.ResourceProfiles().At(0).ScopeProfiles().At(0).Profiles().At(0)
}

func TestADeltaHoldsOnlyWhatChanged(t *testing.T) {
	h := start(t)
	assert.Empty(t, h.send(message(t, allocations(0, "big;main=10737418240", "busy;main=5"))), "10 GiB before the first scrape is no spike")
	// Three scrapes have failed.
	in := message(t, allocations(60, "new;main=1", "big;main=10737418240", "busy;main=7"), otlpprofile.KeyTemporality, "cumulative")
	firstProfile(in).OriginalPayload().Append(1)
	firstProfile(in).SetOriginalPayloadFormat("pprof")
	require.NoError(t, h.try(in))
	pd := h.take()[0]
	out := flatten(t, pd)
	assert.Equal(t, []output{{out[0].id, "api", "alloc_space", "delta", second(0), second(60), values{"new;main": 1, "busy;main": 2}}}, out)
	assert.Zero(t, firstProfile(pd).OriginalPayload().Len())
	assert.Empty(t, firstProfile(pd).OriginalPayloadFormat())
	assert.NotContains(t, pd.Dictionary().StringTable().AsRaw(), "big")
	assert.NotContains(t, pd.Dictionary().StringTable().AsRaw(), "[vdso]")
	assert.Equal(t, 1+2, pd.Dictionary().StackTable().Len())

	assert.Empty(t, h.send(message(t, allocations(75, "new;main=1", "big;main=10737418240", "busy;main=7"))))
	out = h.send(message(t, allocations(90, "new;main=2", "big;main=10737418240", "busy;main=7")))
	assert.Equal(t, []time.Time{second(75), second(90)}, []time.Time{out[0].start, out[0].end})
}

func TestDuplicatesAreSummedFirst(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=3", "a=5"))
	assert.Equal(t, values{"a": 2}, h.delta(allocations(1, "a=6", "a=4")))
	most := "a=" + strconv.FormatInt(math.MaxInt64, 10)
	assert.Equal(t, values{"a": math.MaxInt64 - 10}, h.delta(allocations(2, most, most, "b=-4")))
}

func TestEveryLabelAndLinkIsInTheKey(t *testing.T) {
	sized := func(at int, sizes ...int64) pprofile.Profiles {
		p := allocations(at, slices.Repeat([]string{"a=5"}, len(sizes))...)
		for i, size := range sizes {
			p.Sample[i].NumLabel = map[string][]int64{"bytes": {size}}
		}
		return message(t, p)
	}
	h := start(t)
	h.send(sized(0, 16))
	assert.Equal(t, values{"a map[] map[bytes:[32]]": 5}, total(h.send(sized(1, 32, 16))))

	linked := sized(2, 16, 32, 32)
	linked.Dictionary().LinkTable().AppendEmpty().SetSpanID(pcommon.SpanID{1})
	firstProfile(linked).Samples().At(2).SetLinkIndex(1)
	assert.Equal(t, values{"a map[span_id:[0100000000000000] trace_id:[]] map[bytes:[32]]": 5}, total(h.send(linked)))
}

func TestFramesAreKeyedByAddressOrElseByName(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=1"))
	renamed := allocations(1, "a=1")
	renamed.Function[0].Name, renamed.Mapping[0].HasFunctions = "demangled", true
	assert.Empty(t, h.delta(renamed))
	assert.Zero(t, h.count("resets"))

	nameless := func(p *profile.Profile) *profile.Profile {
		for _, l := range p.Location {
			l.Address = 0
		}
		return p
	}
	h = start(t)
	h.delta(nameless(allocations(0, "a=1", "b=10")))
	assert.Equal(t, values{"a": 2}, h.delta(nameless(allocations(1, "b=10", "a=3"))))
}

func TestWhatIsConverted(t *testing.T) {
	custom := func(c *Config) { c.Rules = []RuleConfig{{Type: "faults", WithDuration: true}} }
	for name, c := range map[string]struct {
		kind, unit string
		duration   int64
		attributes []string
		config     func(*Config)
		converted  bool
	}{
		"unmarked allocations":     {kind: "alloc_objects", unit: "count", converted: true},
		"unmarked contention":      {kind: "delay", unit: "nanoseconds", converted: true},
		"marked":                   {kind: "faults", duration: 5, attributes: []string{"profile.temporality", "cumulative"}, converted: true},
		"by a rule":                {kind: "faults", unit: "count", duration: 5, config: custom, converted: true},
		"by a rule that is absent": {kind: "alloc_space", unit: "bytes", config: custom},
		"in another unit":          {kind: "delay", unit: "cycles"},
		"a gauge":                  {kind: "inuse_space", unit: "bytes"},
		"CPU":                      {kind: "cpu", unit: "nanoseconds", duration: 5},
		"allocs?seconds=5":         {kind: "alloc_space", unit: "bytes", duration: 5},
		"a marked delta":           {kind: "alloc_space", unit: "bytes", attributes: []string{"profile.temporality", "delta"}},
		"godeltaprof's":            {kind: "alloc_space", unit: "bytes", attributes: []string{"profile.name", "delta_heap"}},
	} {
		t.Run(name, func(t *testing.T) {
			at := func(n int, sample string) pprofile.Profiles {
				p := allocations(n, sample)
				p.SampleType[0], p.DurationNanos = &profile.ValueType{Type: c.kind, Unit: c.unit}, c.duration
				return message(t, p, c.attributes...)
			}
			h := start(t, func(config *Config) {
				if c.config != nil {
					c.config(config)
				}
			})
			h.send(at(0, "a=3"))
			if c.converted {
				assert.Equal(t, values{"a": 1}, total(h.send(at(1, "a=4"))))
				return
			}
			require.NoError(t, h.try(at(1, "a=4")))
			assert.Equal(t, []pprofile.Profiles{at(1, "a=4")}, h.take())
		})
	}
}

func TestSiblingTypesNeedNotArriveTogetherOrInOrder(t *testing.T) {
	heap := func(at int, kinds []string, values ...int64) pprofile.Profiles {
		p := allocations(at, "a=0")
		p.SampleType, p.Sample[0].Value = nil, values
		for _, kind := range kinds {
			p.SampleType = append(p.SampleType, &profile.ValueType{Type: kind, Unit: map[bool]string{true: "count", false: "bytes"}[kind == "alloc_objects"]})
		}
		return message(t, p)
	}
	byKind := func(outputs []output) values {
		got := values{}
		for _, o := range outputs {
			got[o.kind+" "+o.tag] = o.values["a"]
		}
		return got
	}
	h := start(t)
	assert.Equal(t, values{"inuse_space ": 7}, byKind(h.send(heap(0, []string{"alloc_objects", "alloc_space", "inuse_space"}, 1, 10, 7))))
	assert.Equal(t, values{"inuse_space ": 6, "alloc_space delta": 20}, byKind(h.send(heap(1, []string{"inuse_space", "alloc_space"}, 6, 30))))
	assert.Equal(t, values{"alloc_objects delta": 2}, byKind(h.send(heap(1, []string{"alloc_objects"}, 3))))
}

func TestSeriesAreKeptApart(t *testing.T) {
	variants := []func(*profile.Profile) pprofile.Profiles{
		func(p *profile.Profile) pprofile.Profiles { return message(t, p) },
		func(p *profile.Profile) pprofile.Profiles { return from("db", message(t, p)) },
		func(p *profile.Profile) pprofile.Profiles { return message(t, p, "profile.name", "block") },
		func(p *profile.Profile) pprofile.Profiles { return message(t, p, "profile.name", "mutex") },
		func(p *profile.Profile) pprofile.Profiles {
			pd := message(t, p)
			pd.ResourceProfiles().At(0).ScopeProfiles().At(0).Scope().SetName("other")
			return pd
		},
		func(p *profile.Profile) pprofile.Profiles {
			p.SampleType[0].Unit = "kilobytes"
			return message(t, p, "profile.temporality", "cumulative")
		},
	}
	h := start(t)
	for i, variant := range variants {
		assert.Empty(t, h.send(variant(allocations(i, "a="+strconv.Itoa(100*(i+1))))))
	}
	for i, variant := range variants {
		assert.Equal(t, values{"a": 1}, total(h.send(variant(allocations(10, "a="+strconv.Itoa(100*(i+1)+1))))))
	}
	assert.EqualValues(t, len(variants), h.count("series"))
}

func TestABatchOfResourcesAndTimes(t *testing.T) {
	batch := pprofile.NewProfiles()
	otlpprofile.NewDictionary(batch.Dictionary())
	for _, pd := range []pprofile.Profiles{
		message(t, allocations(0, "a=1")), from("db", message(t, allocations(0, "a=50"))), message(t, allocations(1, "a=3")), message(t, allocations(2, "a=6")),
	} {
		require.NoError(t, pd.MergeTo(batch))
	}
	batch.MarkReadOnly()
	h := start(t)
	assert.Equal(t, values{"a": 5}, total(h.send(batch)))
	assert.Equal(t, values{"a": 1}, total(h.send(from("db", message(t, allocations(1, "a=51"))))))
}

func TestProfilesWithoutATimeGoByArrival(t *testing.T) {
	timeless := func(sample string) pprofile.Profiles {
		p := allocations(0, sample)
		p.TimeNanos = 0
		return message(t, p)
	}
	h, began := start(t), time.Now()
	h.send(timeless("a=1"))
	out := h.send(timeless("a=3"))
	assert.Equal(t, values{"a": 2}, total(out))
	assert.WithinRange(t, out[0].start, began, out[0].end)
}

func TestInitialValue(t *testing.T) {
	since := func(start time.Time) *profile.Profile {
		p := allocations(0, "a=3")
		p.TimeNanos, p.DurationNanos = start.UnixNano(), int64(time.Hour)
		return p
	}
	for mode, want := range map[string][]bool{"drop": {false, false, false}, "keep": {true, true, true}, "auto": {false, false, true}} {
		h := start(t, func(c *Config) { c.InitialValue = mode })
		for i, p := range []*profile.Profile{allocations(0, "a=3"), since(time.Now().Add(-time.Minute)), since(time.Now().Add(time.Minute))} {
			got := total(h.send(from(strconv.Itoa(i), message(t, p, "profile.temporality", "cumulative"))))
			assert.Equal(t, want[i], got["a"] == 3, "%s %d", mode, i)
		}
	}
}
