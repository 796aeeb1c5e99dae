package otlpprofile

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"pgregory.net/rapid"
)

// meaning spells out all that a profile says, apart from ids, order, unused
// entries and how equal samples are split.
func meaning(p *profile.Profile) map[string][]int64 {
	var head strings.Builder
	for _, t := range append([]*profile.ValueType{p.PeriodType}, p.SampleType...) {
		fmt.Fprintf(&head, "%q/%q ", t.Type, t.Unit)
	}
	fmt.Fprintf(&head, "%q %q", p.Comments, []string{p.DefaultSampleType, p.DocURL, p.DropFrames, p.KeepFrames})
	out := map[string][]int64{head.String(): {p.TimeNanos, p.DurationNanos, p.Period}}
	for _, s := range p.Sample {
		var key strings.Builder
		for _, l := range s.Location {
			m := l.Mapping
			if m == nil {
				m = &profile.Mapping{}
			}
			fmt.Fprintf(&key, "%x %v in %q %q %v", l.Address, l.IsFolded, m.File, m.BuildID,
				[]any{m.Start, m.Limit, m.Offset, m.HasFunctions, m.HasFilenames, m.HasLineNumbers, m.HasInlineFrames})
			for _, line := range l.Line {
				f := line.Function
				fmt.Fprintf(&key, " %q %d %d:%d", []string{f.Name, f.SystemName, f.Filename}, f.StartLine, line.Line, line.Column)
			}
			key.WriteString("\n")
		}
		fmt.Fprintf(&key, "%q %v", s.Label, s.NumLabel)
		for _, name := range slices.Sorted(maps.Keys(s.NumLabel)) {
			units := make([]string, len(s.NumLabel[name]))
			copy(units, s.NumUnit[name])
			fmt.Fprintf(&key, " %q %q", name, units)
		}
		if out[key.String()] == nil {
			out[key.String()] = make([]int64, len(s.Value))
		}
		for i, v := range s.Value {
			out[key.String()][i] += v
		}
	}
	return out
}

const testLimit = 256 << 20

func encode(t require.TestingT, p *profile.Profile) []byte {
	var b bytes.Buffer
	require.NoError(t, p.WriteUncompressed(&b))
	return b.Bytes()
}

func decode(t require.TestingT, data []byte, d *Dictionary, scope pprofile.ScopeProfiles) {
	_, err := FromPprof(data, testLimit, d, scope)
	require.NoError(t, err)
}

// roundTrip goes to OTLP, over the wire, and back.
func roundTrip(t require.TestingT, data []byte) *profile.Profile {
	pd, d, scope := newMessage()
	decode(t, data, d, scope)
	require.NoError(t, Validate(pd))
	wire, err := new(pprofile.ProtoMarshaler).MarshalProfiles(pd)
	require.NoError(t, err)
	pd, err = new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(wire)
	require.NoError(t, err)
	require.NoError(t, Validate(pd))
	scope = pd.ResourceProfiles().At(0).ScopeProfiles().At(0)
	for _, p := range scope.Profiles().All() {
		for _, s := range p.Samples().All() {
			var keys []int32
			for _, i := range s.AttributeIndices().All() {
				key := pd.Dictionary().AttributeTable().At(int(i)).KeyStrindex()
				require.NotContains(t, keys, key, "a sample has each key once")
				keys = append(keys, key)
			}
		}
	}
	back := ToPprof(pd.Dictionary(), scope)
	require.NoError(t, back.CheckValid())
	return back
}

var anyPprof = rapid.Custom(func(t *rapid.T) *profile.Profile {
	// Few values, so that entries often differ in one field or none.
	texts := rapid.SampledFrom([]string{"", "a", "c0ffee", "<é>;\n"})
	text := func() string { return texts.Draw(t, "text") }
	number := func() int64 { return rapid.SampledFrom([]int64{0, 1, -1, 1 << 62}).Draw(t, "number") }
	yes := func() bool { return rapid.Bool().Draw(t, "bool") }
	upTo := func(n int) int { return rapid.IntRange(0, n).Draw(t, "n") }
	id := func(i int) uint64 { return uint64(1000 - 7*i) }

	p := &profile.Profile{
		PeriodType: &profile.ValueType{Type: text(), Unit: text()}, Period: number(),
		TimeNanos: int64(upTo(1 << 30)), DurationNanos: int64(upTo(1 << 30)),
		DefaultSampleType: text(), DocURL: text(), DropFrames: text(), KeepFrames: text(),
		Comments: rapid.SliceOfN(texts, 0, 2).Draw(t, "comments"),
	}
	for range 1 + upTo(3) {
		p.SampleType = append(p.SampleType, &profile.ValueType{Type: text(), Unit: text()})
	}
	for i := range 1 + upTo(2) {
		p.Mapping = append(p.Mapping, &profile.Mapping{
			ID: id(i), Start: uint64(number()), Limit: uint64(number()), Offset: uint64(number()), File: text(), BuildID: text(),
			HasFunctions: yes(), HasFilenames: yes(), HasLineNumbers: yes(), HasInlineFrames: yes(),
		})
		p.Function = append(p.Function, &profile.Function{ID: id(i), Name: text(), SystemName: text(), Filename: text(), StartLine: number()})
	}
	for i := range 1 + upTo(5) {
		l := &profile.Location{ID: id(i), Address: uint64(number()), IsFolded: yes()}
		if yes() {
			l.Mapping = p.Mapping[upTo(len(p.Mapping)-1)]
		}
		for range upTo(2) {
			l.Line = append(l.Line, profile.Line{Function: p.Function[upTo(len(p.Function)-1)], Line: number(), Column: number()})
		}
		p.Location = append(p.Location, l)
	}
	for range upTo(8) {
		s := &profile.Sample{}
		for range p.SampleType {
			s.Value = append(s.Value, number())
		}
		for range upTo(3) {
			s.Location = append(s.Location, p.Location[upTo(len(p.Location)-1)])
		}
		for range upTo(3) {
			addValue(&s.Label, text(), text())
		}
		for range upTo(3) {
			key := text()
			addValue(&s.NumLabel, key, number())
			addValue(&s.NumUnit, key, text())
		}
		p.Sample = append(p.Sample, s)
	}
	return p
})

func TestPprofSurvivesARoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := encode(t, anyPprof.Draw(t, "profile"))
		want, err := profile.ParseUncompressed(data)
		require.NoError(t, err)
		require.Equal(t, meaning(want), meaning(roundTrip(t, data)))
	})
}

// PPROF_FILES is a glob of further files to try.
func TestRealProfilesSurviveARoundTrip(t *testing.T) {
	files := map[string][]byte{}
	for _, name := range []string{"allocs", "goroutine", "threadcreate", "block"} {
		var b bytes.Buffer
		require.NoError(t, pprof.Lookup(name).WriteTo(&b, 0))
		files[name] = b.Bytes()
	}
	paths, err := filepath.Glob(os.Getenv("PPROF_FILES"))
	require.NoError(t, err)
	for _, path := range paths {
		files[filepath.Base(path)], err = os.ReadFile(path)
		require.NoError(t, err)
	}
	for name, data := range files {
		t.Run(name, func(t *testing.T) {
			want, err := profile.ParseData(data)
			require.NoError(t, err)
			data, err = Inflate(data, testLimit)
			require.NoError(t, err)
			assert.Equal(t, meaning(want), meaning(roundTrip(t, data)))
		})
	}
}

// FuzzFromPprof holds the decoder to google/pprof's reading of the same bytes.
func FuzzFromPprof(f *testing.F) {
	for seed := range 5 {
		f.Add(encode(f, anyPprof.Example(seed)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		pd, d, scope := newMessage()
		if _, err := FromPprof(data, testLimit, d, scope); err != nil {
			return
		}
		require.NoError(t, Validate(pd))
		got := ToPprof(pd.Dictionary(), scope)
		require.NoError(t, got.CheckValid())
		want, err := profile.ParseUncompressed(data)
		// Invalid text is replaced.
		if err == nil && want.CheckValid() == nil && !strings.Contains(fmt.Sprint(meaning(got)), "\uFFFD") {
			require.Equal(t, meaning(want), meaning(got))
		}
	})
}

func TestFromPprofFollowsTheConventions(t *testing.T) {
	mapping := &profile.Mapping{ID: 1, BuildID: "abc123", HasFunctions: true}
	p := &profile.Profile{
		SampleType:        []*profile.ValueType{{Type: "alloc_space", Unit: "bytes"}, {Type: "inuse_space", Unit: "bytes"}},
		DefaultSampleType: "inuse_space",
		Mapping:           []*profile.Mapping{mapping, {ID: 2, BuildID: "x-y/z"}},
		Sample:            []*profile.Sample{{Value: []int64{5, 3}}},
	}
	pd, d, scope := newMessage()
	decode(t, encode(t, p), d, scope)
	tables := Tables{pd.Dictionary()}
	assert.Equal(t, map[string]any{"pprof.scope.sample_type_order": []any{int64(1), int64(0)}, "pprof.scope.default_sample_type": "inuse_space"}, scope.Scope().Attributes().AsRaw())
	assert.Equal(t, []Label{{Key: "process.executable.build_id.gnu", Str: "abc123"}, {Key: "pprof.mapping.has_functions", Str: "true"}},
		tables.AppendAttributes(nil, tables.MappingTable().At(1).AttributeIndices()))
	assert.Equal(t, []Label{{Key: "process.executable.build_id.go", Str: "x-y/z"}}, tables.AppendAttributes(nil, tables.MappingTable().At(2).AttributeIndices()))

	assert.Equal(t, "inuse_space", tables.Text(scope.Profiles().At(0).SampleType().TypeStrindex()), "viewers open the first")

	order, _ := scope.Scope().Attributes().Get(keySampleTypeOrder)
	require.NoError(t, order.Slice().FromRaw([]any{0, 1}))
	assert.Equal(t, []int64{3, 5}, ToPprof(pd.Dictionary(), scope).Sample[0].Value)

	// A pipeline may drop one of the types, and leave the order as it was.
	scope.Profiles().RemoveIf(func(p pprofile.Profile) bool { return tables.Text(p.SampleType().TypeStrindex()) == "alloc_space" })
	back := ToPprof(pd.Dictionary(), scope)
	assert.Equal(t, []*profile.ValueType{{Type: "inuse_space", Unit: "bytes"}}, back.SampleType)
	assert.Equal(t, []int64{3}, back.Sample[0].Value)
}

func TestToPprofSumsEveryShapeOfSample(t *testing.T) {
	v := newValid()
	withTimes, onlyTimes := v.profile.Samples().AppendEmpty(), v.profile.Samples().AppendEmpty()
	v.sample.CopyTo(withTimes)
	withTimes.Values().FromRaw([]int64{10, 20})
	withTimes.TimestampsUnixNano().Append(1, 2)
	onlyTimes.TimestampsUnixNano().Append(1, 2, 3)
	require.NoError(t, Validate(v.pd))
	p := ToPprof(v.ProfilesDictionary, v.scope)
	require.Len(t, p.Sample, 2)
	assert.Equal(t, []int64{31, 3}, []int64{p.Sample[0].Value[0], p.Sample[1].Value[0]})
	assert.Equal(t, []string{"0100000000000000"}, p.Sample[0].Label["span_id"])
}
