package scrape

import (
	"bytes"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/delta"
	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

func jobFor(p Profile) *job {
	target := &Target{Endpoint: &url.URL{}, Attributes: map[string]string{"service.name": "api", "team": "a"}, Client: &http.Client{}, Timeout: 10 * time.Second}
	return newJob(&Pool{options: Options{Interval: 15 * time.Second}}, &scraped{target: target, tenant: newTenant()}, p)
}

// answered returns what a job makes of an answer.
func answered(t require.TestingT, j *job, p *profile.Profile) *message {
	var body bytes.Buffer
	require.NoError(t, p.WriteUncompressed(&body))
	m, _, err := decode(body.Bytes(), 32<<20)
	require.NoError(t, err)
	j.complete(m, &answer{at: time.Now()})
	require.NoError(t, otlpprofile.Validate(m.Profiles))
	return m
}

// withTypes has one sample, and types that are written name/unit.
func withTypes(types ...string) *profile.Profile {
	p := &profile.Profile{Sample: []*profile.Sample{{}}}
	for _, t := range types {
		name, unit, _ := strings.Cut(t, "/")
		p.SampleType = append(p.SampleType, &profile.ValueType{Type: name, Unit: unit})
		p.Sample[0].Value = append(p.Sample[0].Value, 1)
	}
	return p
}

func (m *message) asPprof() *profile.Profile { return otlpprofile.ToPprof(m.Dictionary(), m.scope) }

func (m *message) types() (types []string) {
	for _, p := range m.scope.Profiles().All() {
		t := m.tables.ValueType(p.SampleType())
		types = append(types, t.Type+"/"+t.Unit)
	}
	return types
}

func (m *message) counts() map[Reason]int {
	counts := map[Reason]int{}
	for _, c := range m.corrections {
		counts[c.Reason] = c.Count
	}
	return counts
}

func TestAGaugeIsMarkedUnlessItsTypeSaysSo(t *testing.T) {
	for _, c := range []struct {
		profile    Profile
		sampleType string
		duration   time.Duration
		want       string
	}{
		{Profile{Name: "heap"}, "space/bytes", 0, "gauge"},
		{Profile{Name: "heap"}, "objects/count", time.Second, "gauge"},
		{Profile{Name: "heap"}, "inuse_space/bytes", time.Second, ""},
		{Profile{Name: "heap", Path: "heap?seconds=1"}, "inuse_space/bytes", time.Second, "delta"},
		{Profile{Name: "heap", Temporality: "gauge"}, "alloc_space/bytes", time.Second, "gauge"},
		{Profile{Name: "queue"}, "jobs/count", 0, "gauge"},
		{Profile{Name: "queue"}, "jobs/count", time.Second, "delta"},
		{Profile{Name: "threadcreate"}, "threadcreate/count", 0, ""},
	} {
		in := withTypes(c.sampleType)
		in.DurationNanos = int64(c.duration)
		m := answered(t, jobFor(c.profile), in)
		p := m.scope.Profiles().At(0)
		assert.Equal(t, c.want, m.tables.AttributeText(p.AttributeIndices(), otlpprofile.KeyTemporality), c)
		assert.Equal(t, c.want == "delta", p.DurationNano() > 0, c)
		assert.Empty(t, m.corrections, c)
	}
}

func TestATypeCannotPassForAnother(t *testing.T) {
	for _, c := range []struct{ profile, in, want string }{
		{"cpu", "cpu/nanoseconds", "cpu/nanoseconds"},
		{"cpu", "cpu/bogus", "exported.cpu/bogus"},
		{"cpu", "off_cpu/nanoseconds", "exported.off_cpu/nanoseconds"},
		{"heap", "cpu/nanoseconds", "exported.cpu/nanoseconds"},
		{"goroutine", "inuse_space/bytes", "exported.inuse_space/bytes"},
		{"wall", "cpu/nanoseconds", "cpu/nanoseconds"},
	} {
		in := withTypes(c.in)
		in.PeriodType = in.SampleType[0]
		m := answered(t, jobFor(Profile{Name: c.profile}), in)
		assert.Equal(t, []string{c.want}, m.types())
		period := m.asPprof().PeriodType
		assert.Equal(t, c.want, period.Type+"/"+period.Unit)
		assert.Equal(t, c.in != c.want, m.counts()[TypeRenamed] > 0)
	}
}

func TestAServiceHasOnlySoManyTypesOfItsOwn(t *testing.T) {
	j := jobFor(Profile{Name: "heap"})
	for round, want := range []int{1 + maxOwnTypes, 1} {
		types := []string{"inuse_space/bytes", "inuse_space/bytes", strings.Repeat("x", 129) + "/count"}
		for i := range 61 {
			types = append(types, fmt.Sprintf("t%d_%d/count", round, i))
		}
		m := answered(t, j, withTypes(types...))
		assert.Len(t, m.types(), want)
		assert.Contains(t, m.types(), "inuse_space/bytes")
		assert.Equal(t, map[Reason]int{TypeDropped: 64 - want}, m.counts())
	}
	assert.True(t, j.tenant.admit(otlpprofile.ValueType{Type: "new"}, time.Now().Add(typeLifetime+time.Second)))
}

func TestAnAnswerCannotHideCancelOrStretchOthersResults(t *testing.T) {
	in := withTypes("cpu/nanoseconds")
	in.DropFrames, in.KeepFrames, in.DocURL, in.Comments = ".*", "x", "https://example.com", []string{strings.Repeat("c", 5000)}
	in.DurationNanos, in.DefaultSampleType = int64(24*time.Hour), strings.Repeat("d", 5000)
	in.Sample = append(in.Sample, &profile.Sample{Value: []int64{-5}})
	m := answered(t, jobFor(Profile{Name: "cpu", Window: true}), in)
	out := m.asPprof()
	assert.Empty(t, out.DropFrames+out.KeepFrames+out.DefaultSampleType+strings.Join(out.Comments, ""))
	assert.Equal(t, in.DocURL, out.DocURL)
	assert.EqualValues(t, 15*time.Second, out.DurationNanos)
	assert.Equal(t, []int64{1}, out.Sample[0].Value)
	assert.Equal(t, map[Reason]int{CommentDropped: 1, DurationCut: 1, NegativeDropped: 1}, m.counts())
}

func TestPastTheirLimitLabelsGoByKeyAndValuesStay(t *testing.T) {
	in := withTypes("goroutine/count")
	in.Sample = nil
	for i := range 15_000 {
		labels := map[string][]string{"request": {fmt.Sprintf("%01000d", i)}, "tenant": {fmt.Sprint(i % 3)}}
		in.Sample = append(in.Sample, &profile.Sample{Value: []int64{1}, Label: labels})
	}
	m := answered(t, jobFor(Profile{Name: "goroutine"}), in)
	got := map[string]int64{}
	for _, s := range m.asPprof().Sample {
		got[fmt.Sprint(s.Label)] += s.Value[0]
	}
	assert.Equal(t, map[string]int64{"map[tenant:[0]]": 5000, "map[tenant:[1]]": 5000, "map[tenant:[2]]": 5000}, got)
	assert.Equal(t, map[Reason]int{LabelDropped: 15_000}, m.counts())
	assert.Less(t, new(pprofile.ProtoMarshaler).ProfilesSize(m.Profiles), 200<<10, "the dropped text has left the dictionary")
}

func TestEveryLabelIsKeptWithinTheLimitsOrCounted(t *testing.T) {
	key := rapid.OneOf(rapid.StringMatching(`[a-g]{1,2}`), rapid.SampledFrom([]string{"team", "service.name", "go.label.team", "__name__", strings.Repeat("k", 129)}))
	value := rapid.SampledFrom([]string{"a", "b", strings.Repeat("v", 2048), strings.Repeat("v", 2049)})
	rapid.Check(t, func(t *rapid.T) {
		in, labels := withTypes("goroutine/count"), 0
		in.Sample = nil
		for _, set := range rapid.SliceOfN(rapid.MapOf(key, rapid.SliceOfN(value, 1, 12)), 0, 6).Draw(t, "labels") {
			in.Sample = append(in.Sample, &profile.Sample{Value: []int64{1}, Label: set})
			for _, values := range set {
				labels += len(values)
			}
		}
		m := answered(t, jobFor(Profile{Name: "goroutine"}), in)
		samples, kept := 0, 0
		for _, s := range m.asPprof().Sample {
			n := 0
			for key, values := range s.Label {
				require.Regexp(t, `^([a-g]{1,2}|go\.label\..{4,20})$`, key)
				require.NotContains(t, values, strings.Repeat("v", 2049))
				n += len(values)
			}
			require.LessOrEqual(t, n, maxLabelsPerSample)
			samples, kept = samples+int(s.Value[0]), kept+n*int(s.Value[0])
		}
		require.Len(t, in.Sample, samples)
		require.Equal(t, labels, kept+m.counts()[LabelDropped])
	})
}

// loadedAt is the heap of a process that has allocated so much in one unnamed function.
func loadedAt(base, vdso uint64, total int64) *profile.Profile {
	p := withTypes("alloc_space/bytes", "cpu/bogus") // A correction must not cost the unused mapping.
	p.Mapping = []*profile.Mapping{{ID: 1, File: "/app", Start: base + 0x1000, Limit: base + 0x2000, Offset: 0x1000}, {ID: 2, File: "[vdso]", Start: vdso, Limit: vdso + 0x2000}}
	p.Location = []*profile.Location{{ID: 1, Mapping: p.Mapping[0], Address: base + 0x1164}}
	p.Sample[0].Location, p.Sample[0].Value[0] = p.Location, total
	return p
}

func TestReplicasHaveEqualFramesAndARestartStillShows(t *testing.T) {
	for _, c := range []struct{ first, second, wantAddress uint64 }{
		{0x555555554000, 0x561234567000, 0x1164},
		{0x400000, 0x400000, 0x401164},
	} {
		j := jobFor(Profile{Name: "heap"})
		merger := delta.New(delta.Options{MaxStaleness: time.Hour, MaxBytes: 1 << 20, Now: time.Now, Observe: func(delta.Event) {}})
		var deltas []int64
		var frames []string
		for _, in := range []*profile.Profile{
			loadedAt(c.first, 0x7f00<<32, 10), loadedAt(c.first, 0x7f00<<32, 11), loadedAt(c.second, 0x7f11<<32, 100), loadedAt(c.second, 0x7f11<<32, 102),
		} {
			require.NoError(t, merger.Convert(answered(t, j, in).Profiles, func(pd pprofile.Profiles) error {
				tables := otlpprofile.Tables{ProfilesDictionary: pd.Dictionary()}
				for p := range otlpprofile.All(pd) {
					if tables.Text(p.SampleType().TypeStrindex()) == "alloc_space" {
						deltas = append(deltas, otlpprofile.SampleValue(p.Samples().At(0)))
					}
				}
				l, m := tables.Location(1), tables.MappingTable().At(1)
				assert.Equal(t, c.wantAddress, l.Address())
				assert.EqualValues(t, 0x1164, l.Address()-m.MemoryStart()+m.FileOffset())
				frames = append(frames, fmt.Sprint(tables.PprofMapping(1), tables.AppendAttributes(nil, m.AttributeIndices())))
				return nil
			}))
		}
		assert.Equal(t, []int64{1, 2}, deltas)
		assert.Equal(t, frames[0], frames[3])
	}
}
