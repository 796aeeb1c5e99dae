package otlpprofile

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line is parsed later, and can choose another.
	os.Exit(m.Run())
}

func newMessage() (pprofile.Profiles, *Dictionary, pprofile.ScopeProfiles) {
	pd := pprofile.NewProfiles()
	return pd, NewDictionary(pd.Dictionary()), pd.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty()
}

func TestZeroValuesHaveIndexZero(t *testing.T) {
	_, d, _ := newMessage()
	assert.Equal(t, make([]int32, 6), []int32{
		d.String(""), d.Mapping(Mapping{}), d.Function(Function{}), d.Location(Location{}), d.Stack(nil), d.Link(pcommon.TraceID{}, pcommon.SpanID{}),
	})
}

func TestEntriesThatDifferInOneFieldAreKeptApart(t *testing.T) {
	pd, d, _ := newMessage()
	one := []int32{1}
	for name, add := range map[string]func() []int32{
		"attributes": func() []int32 {
			return []int32{
				d.StringAttribute("a", ""), d.StringAttribute("a", "\x01"), d.StringAttribute("b", ""), d.StringAttribute("", "a"),
				d.IntAttribute("a", 0, ""), d.IntAttribute("a", -1, ""), d.IntAttribute("a", 0, "a"),
				d.BoolAttribute("a", false), d.BoolAttribute("a", true),
				d.stringsAttribute("a", []string{"x", "y"}), d.stringsAttribute("a", []string{"xy", ""}), d.labelList([]Label{{Key: "a", IsNum: true}, {Key: "a", IsNum: true}}),
			}
		},
		"mappings": func() []int32 {
			return []int32{d.Mapping(Mapping{Start: 1}), d.Mapping(Mapping{Limit: 1}), d.Mapping(Mapping{Offset: 1}), d.Mapping(Mapping{File: "a"}), d.Mapping(Mapping{Attributes: one})}
		},
		"functions": func() []int32 {
			return []int32{d.Function(Function{Name: "a"}), d.Function(Function{SystemName: "a"}), d.Function(Function{File: "a"}), d.Function(Function{StartLine: 1})}
		},
		"locations": func() []int32 {
			line := func(l Line) int32 { return d.Location(Location{Lines: []Line{l}}) }
			return []int32{
				d.Location(Location{Mapping: 1}), d.Location(Location{Address: 1}), d.Location(Location{Attributes: one}),
				line(Line{}), line(Line{Function: 1}), line(Line{Line: 1}), line(Line{Column: 1}),
			}
		},
		"stacks": func() []int32 {
			return []int32{d.Stack([]int32{0}), d.Stack(one), d.Stack([]int32{1, 2}), d.Stack([]int32{2, 1}), d.Stack([]int32{1, 0})}
		},
		"links": func() []int32 {
			return []int32{d.Link(pcommon.TraceID{1}, pcommon.SpanID{}), d.Link(pcommon.TraceID{}, pcommon.SpanID{1})}
		},
	} {
		first := add()
		for i, index := range first {
			assert.EqualValues(t, i+1, index, name)
		}
		assert.Equal(t, first, add(), name)
	}
	assert.NoError(t, Validate(pd))
}

func TestInvalidTextIsReplacedAndThenEqual(t *testing.T) {
	pd, d, _ := newMessage()
	assert.Equal(t, d.String("caf\xc3"), d.String("caf\uFFFD"))
	assert.Equal(t, d.StringAttribute("k\xff", "v\uFFFD"), d.StringAttribute("k\xfe", "v\xff"))
	d.StringAttribute("k", "\xff")
	d.Function(Function{Name: "\xff", SystemName: "a\xff", File: "b\xff"})
	d.Mapping(Mapping{File: "c\xff"})
	assert.NoError(t, Validate(pd))
}

func TestArgumentsAreNotRetained(t *testing.T) {
	pd, d, _ := newMessage()
	stack := []int32{1, 2}
	i := d.Stack(stack)
	stack[0] = 9
	assert.Equal(t, []int32{1, 2}, Tables{pd.Dictionary()}.Stack(i).AsRaw())
	assert.Equal(t, i, d.Stack([]int32{1, 2}))
}

func TestAHitDoesNotAllocate(t *testing.T) {
	_, d, _ := newMessage()
	require.Zero(t, testing.AllocsPerRun(10, func() {
		attributes := []int32{d.StringAttribute("thread.name", "cut \xc3"), d.IntAttribute("process.pid", 1, ""), d.BoolAttribute("b", true)}
		mapping := d.Mapping(Mapping{Start: 1, File: "/bin/\xff", Attributes: attributes})
		d.Stack([]int32{d.Location(Location{Mapping: mapping, Lines: []Line{{Function: d.Function(Function{Name: "main"})}}, Attributes: attributes})})
	}))
}

func BenchmarkDictionary(b *testing.B) {
	names := make([]string, 30_000)
	for i := range names {
		names[i] = fmt.Sprint("example.com/pkg.function", i)
	}
	for b.Loop() {
		_, d, _ := newMessage()
		for i, name := range names {
			d.Location(Location{Address: uint64(i), Lines: []Line{{Function: d.Function(Function{Name: name})}}})
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(names)), "ns/location")
}
