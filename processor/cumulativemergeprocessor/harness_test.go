package cumulativemergeprocessor

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/processor/xprocessor"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/processor/cumulativemergeprocessor/internal/metadatatest"
)

type tester interface {
	require.TestingT
	Cleanup(func())
}

// harness is a processor with a next consumer that can be made to fail.
type harness struct {
	xprocessor.Profiles
	t         tester
	telemetry *componenttest.Telemetry
	// answer, if set, is called with each message and gives the next consumer's error.
	answer func(pprofile.Profiles) error

	mu        sync.Mutex
	delivered []pprofile.Profiles
}

func start(t tester, changes ...func(*Config)) *harness {
	h := &harness{t: t, telemetry: componenttest.NewTelemetry()}
	config := createDefaultConfig().(*Config)
	for _, change := range changes {
		change(config)
	}
	require.NoError(t, config.Validate())
	next, err := xconsumer.NewProfiles(func(_ context.Context, pd pprofile.Profiles) error {
		if h.answer != nil {
			if err := h.answer(pd); err != nil {
				return err
			}
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.delivered = append(h.delivered, pd)
		return nil
	})
	require.NoError(t, err)
	h.Profiles, err = createProfiles(context.Background(), metadatatest.NewSettings(h.telemetry), config, next)
	require.NoError(t, err)
	require.NoError(t, h.Start(context.Background(), componenttest.NewNopHost()))
	t.Cleanup(func() { require.NoError(t, h.Shutdown(context.Background())) })
	return h
}

// output is one profile that came out, with its values by sample.
type output struct {
	id                 pprofile.ProfileID
	service, kind, tag string
	start, end         time.Time
	values             map[string]int64
}

func flatten(t require.TestingT, pd pprofile.Profiles) (all []output) {
	require.NoError(t, otlpprofile.Validate(pd))
	tables := otlpprofile.Tables{ProfilesDictionary: pd.Dictionary()}
	for _, rp := range pd.ResourceProfiles().All() {
		service, _ := rp.Resource().Attributes().AsRaw()["service.name"].(string)
		for _, sp := range rp.ScopeProfiles().All() {
			for _, p := range sp.Profiles().All() {
				alone := pprofile.NewScopeProfiles()
				p.CopyTo(alone.Profiles().AppendEmpty())
				all = append(all, output{
					id: p.ProfileID(), service: service, kind: tables.Text(p.SampleType().TypeStrindex()),
					tag:   tables.AttributeText(p.AttributeIndices(), otlpprofile.KeyTemporality),
					start: p.Time().AsTime(), end: p.Time().AsTime().Add(time.Duration(p.DurationNano())),
					values: column(otlpprofile.ToPprof(pd.Dictionary(), alone), 0, describe),
				})
			}
		}
	}
	return all
}

// describe gives a sample's functions and labels.
func describe(s *profile.Sample) string {
	var frames []string
	for _, l := range s.Location {
		for _, line := range l.Line {
			frames = append(frames, line.Function.Name)
		}
	}
	text := strings.Join(frames, ";")
	if len(s.Label)+len(s.NumLabel) > 0 {
		text += fmt.Sprint(" ", s.Label, s.NumLabel)
	}
	return text
}

func column(p *profile.Profile, i int, key func(*profile.Sample) string) map[string]int64 {
	values := map[string]int64{}
	for _, s := range p.Sample {
		values[key(s)] += s.Value[i]
	}
	return values
}

func (h *harness) try(pd pprofile.Profiles) error { return h.ConsumeProfiles(context.Background(), pd) }

// take returns the messages delivered since it was last called.
func (h *harness) take() []pprofile.Profiles {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := h.delivered
	h.delivered = nil
	return taken
}

func (h *harness) send(pd pprofile.Profiles) (out []output) {
	require.NoError(h.t, h.try(pd))
	for _, delivered := range h.take() {
		out = append(out, flatten(h.t, delivered)...)
	}
	return out
}

// delta sends a profile, and sums all that comes out.
func (h *harness) delta(p *profile.Profile) map[string]int64 { return total(h.send(message(h.t, p))) }

func total(outputs []output) (sum map[string]int64) {
	for _, o := range outputs {
		if sum == nil {
			sum = map[string]int64{}
		}
		for key, value := range o.values {
			sum[key] += value
		}
	}
	return sum
}

// count reads one of the processor's metrics, or its series with an attribute value.
func (h *harness) count(name string, value ...string) (sum int64) {
	m, err := h.telemetry.GetMetric("otelcol_cumulative_merge_" + name)
	if err != nil {
		return 0
	}
	counter, _ := m.Data.(metricdata.Sum[int64])
	gauge, _ := m.Data.(metricdata.Gauge[int64])
	for _, point := range slices.Concat(counter.DataPoints, gauge.DataPoints) {
		reason, _ := point.Attributes.Value("reason")
		outcome, _ := point.Attributes.Value("outcome")
		if len(value) == 0 || value[0] == reason.AsString()+outcome.AsString() {
			sum += point.Value
		}
	}
	return sum
}

func second(n int) time.Time { return time.Unix(1_700_000_000+int64(n), 0).UTC() }

// allocations is a cumulative profile at a second, with samples such as "leaf;caller=3".
func allocations(at int, samples ...string) *profile.Profile {
	p := &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "alloc_space", Unit: "bytes"}}, TimeNanos: second(at).UnixNano(),
		Mapping: []*profile.Mapping{
			{ID: 1, Start: 0x400000, Limit: 1 << 40, File: "/app", BuildID: "abcd"},
			{ID: 2, Start: 0x7f00 << 32, Limit: 0x7f01 << 32, File: "[vdso]"},
		},
	}
	locations := map[string]*profile.Location{}
	for _, sample := range samples {
		stack, number, _ := strings.Cut(sample, "=")
		value, _ := strconv.ParseInt(number, 10, 64)
		s := &profile.Sample{Value: []int64{value}}
		for name := range strings.SplitSeq(stack, ";") {
			if locations[name] == nil {
				f := &profile.Function{ID: uint64(len(locations) + 1), Name: name}
				locations[name] = &profile.Location{ID: f.ID, Mapping: p.Mapping[0], Address: 0x400000 + xxh3.HashString(name)>>26, Line: []profile.Line{{Function: f}}}
				p.Function, p.Location = append(p.Function, f), append(p.Location, locations[name])
			}
			s.Location = append(s.Location, locations[name])
		}
		p.Sample = append(p.Sample, s)
	}
	return p
}

// message is a profile as OTLP from the service api, with these pairs of attributes.
func message(t require.TestingT, p *profile.Profile, attributes ...string) pprofile.Profiles {
	var data bytes.Buffer
	require.NoError(t, p.WriteUncompressed(&data))
	return decode(t, data.Bytes(), attributes...)
}

func decode(t require.TestingT, data []byte, attributes ...string) pprofile.Profiles {
	const limit = 1 << 30
	data, err := otlpprofile.Inflate(data, limit)
	require.NoError(t, err)
	pd := pprofile.NewProfiles()
	d, resource := otlpprofile.NewDictionary(pd.Dictionary()), pd.ResourceProfiles().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "api")
	_, err = otlpprofile.FromPprof(data, limit, d, resource.ScopeProfiles().AppendEmpty())
	require.NoError(t, err)
	for pair := range slices.Chunk(attributes, 2) {
		for p := range otlpprofile.All(pd) {
			p.AttributeIndices().Append(d.StringAttribute(pair[0], pair[1]))
		}
	}
	return pd
}

func from(service string, pd pprofile.Profiles) pprofile.Profiles {
	pd.ResourceProfiles().At(0).Resource().Attributes().PutStr("service.name", service)
	return pd
}

// subtract is the oracle: google/pprof's scale and merge.
func subtract(t require.TestingT, after, before *profile.Profile) *profile.Profile {
	negated := before.Copy()
	negated.Scale(-1)
	merged, err := profile.Merge([]*profile.Profile{after, negated})
	require.NoError(t, err)
	return merged
}

// exactly tells samples apart by all that is in them.
func exactly(s *profile.Sample) string {
	text := describe(s)
	for _, l := range s.Location {
		text += " " + strconv.FormatUint(l.Address, 16)
		for _, line := range l.Line {
			text += ":" + strconv.FormatInt(line.Line, 10)
		}
	}
	return text
}

// valuesOf gives the values of one sample type that are not zero.
func valuesOf(kind string, profiles ...*profile.Profile) map[string]int64 {
	values := map[string]int64{}
	for _, p := range profiles {
		if i := slices.IndexFunc(p.SampleType, func(t *profile.ValueType) bool { return t.Type == kind }); i >= 0 {
			for key, value := range column(p, i, exactly) {
				values[key] += value
			}
		}
	}
	maps.DeleteFunc(values, func(_ string, value int64) bool { return value == 0 })
	return values
}

// sendAsPprof returns what comes out, as one pprof profile or none.
func (h *harness) sendAsPprof(pd pprofile.Profiles) (out []*profile.Profile) {
	require.NoError(h.t, h.try(pd))
	for _, delivered := range h.take() {
		require.NoError(h.t, otlpprofile.Validate(delivered))
		out = append(out, otlpprofile.ToPprof(delivered.Dictionary(), delivered.ResourceProfiles().At(0).ScopeProfiles().At(0)))
	}
	return out
}
