//go:build linux && (amd64 || arm64)

package golang

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func recognize(t *testing.T, path string) language.Program {
	file, err := objfile.Open(path)
	require.NoError(t, err)
	defer file.Close()
	found, err := New(language.Host{}, Labels{Enabled: true}).Recognize(objfile.Source{}, file)
	require.NoError(t, err)
	return found
}

func labelsOffsetInDWARF(t *testing.T, path string) int64 {
	file, err := elf.Open(path)
	require.NoError(t, err)
	defer file.Close()
	data, err := file.DWARF()
	require.NoError(t, err)
	for r, inG := data.Reader(), false; ; {
		entry, err := r.Next()
		require.NoError(t, err)
		require.NotNil(t, entry)
		if inG = inG || entry.Tag == dwarf.TagStructType && entry.Val(dwarf.AttrName) == "runtime.g"; inG && entry.Val(dwarf.AttrName) == "labels" {
			return entry.Val(dwarf.AttrDataMemberLoc).(int64)
		}
	}
}

func TestTheOffsetOfLabelsIsThatInDWARF(t *testing.T) {
	for _, architecture := range []string{"amd64", "arm64"} {
		path := filepath.Join(t.TempDir(), "labels")
		testbed.Run(t, "env", "CGO_ENABLED=0", "GOARCH="+architecture, "go", "build", "-buildvcs=false", "-o", path, "../../../testbed/testdata/labels")
		assert.EqualValues(t, labelsOffsetInDWARF(t, path), recognize(t, path).(*program).settings.LabelsOffset, architecture)
	}
	assert.Zero(t, recognize(t, testbed.GoWorkload(t)).(*program).settings.LabelsOffset, "a program that sets no labels")
	assert.Nil(t, recognize(t, "/bin/sh"))
}

func raw(pairs ...string) (labels []kernelLabel) {
	for i := 0; i+1 < len(pairs); i += 2 {
		label := kernelLabel{KeyLength: uint32(len(pairs[i])), ValueLength: uint32(len(pairs[i+1]))}
		copy(label.Key[:], pairs[i])
		copy(label.Value[:], pairs[i+1])
		labels = append(labels, label)
	}
	return labels
}

func TestEqualSetsAreOneAndEachCgroupHasItsOwnLimits(t *testing.T) {
	l := newTenants(1 << 20)
	first, _ := l.of(1, raw("a", "1", "b", "2"))
	second, _ := l.of(1, raw("b", "2", "a", "1"))
	assert.Same(t, first, second)
	for i := range 100 {
		l.of(1, raw("a", fmt.Sprint(i), fmt.Sprint("key", i), "v"))
	}
	set, dropped := l.of(1, raw("a", "new", "b", "2", "late", "v"))
	assert.Equal(t, [][2]string{{"a", OtherValue}, {"b", "2"}}, set.Pairs)
	assert.Equal(t, 2, dropped)
	set, _ = l.of(2, raw("a", "new"))
	assert.Equal(t, [][2]string{{"a", "new"}}, set.Pairs)
	l.interval++
	set, _ = l.of(1, raw("late", "v"))
	assert.Len(t, set.Pairs, 1)
}

func TestATraceAndASpanBecomeALink(t *testing.T) {
	const trace, span = "0123456789abcdef0123456789ABCDEF", "00f067aa0ba902b7"
	l := newTenants(1 << 20)
	for _, c := range []struct {
		pairs []string
		link  bool
	}{
		{[]string{"trace_id", trace, "span_id", span}, true},
		{[]string{"otel.TraceID", trace, "span.id", span}, true},
		{[]string{"span_id", span}, false},
		{[]string{"trace_id", strings.Repeat("0", 32), "span_id", span}, false},
		{[]string{"trace_id", trace, "span_id", "not sixteen hex!"}, false},
		{[]string{"trace_id", trace, "parent_span_id", span}, false},
	} {
		set, _ := l.of(1, raw(c.pairs...))
		if c.link {
			assert.Equal(t, strings.ToLower(trace)+span+"[]", fmt.Sprintf("%x%x%v", set.Trace, set.Span, set.Pairs))
		} else {
			assert.Len(t, set.Pairs, len(c.pairs)/2, c.pairs)
			assert.Zero(t, set.Span)
		}
	}
}

func TestManySpansCostOnlyLinks(t *testing.T) {
	l := newTenants(256 << 10)
	for i := range 5000 {
		set, _ := l.of(1, raw("tenant", "a", "trace_id", fmt.Sprintf("%032x", i+1), "span_id", fmt.Sprintf("%016x", i+1)))
		require.Equal(t, [][2]string{{"tenant", "a"}}, set.Pairs)
	}
	set, dropped := l.of(2, raw("route", "/"))
	assert.Len(t, set.Pairs, 1)
	assert.Zero(t, dropped)
}

func checkLimits(t require.TestingT, samples [][]string) {
	l, values := newTenants(8<<10), map[string]bool{}
	for _, pairs := range samples {
		if set, _ := l.of(1, raw(pairs...)); set != nil {
			for _, pair := range set.Pairs {
				values[pair[0]] = true
				require.True(t, len(pair[0]) <= 64 && len(pair[1]) <= 128 && pair[0] != "" && pair[1] != "", pair)
			}
		}
	}
	require.LessOrEqual(t, len(values), maxKeys)
	require.Less(t, l.host.Cache.Trim(time.Now())[cache.Languages], 24<<10)
}

func TestLabelsKeepToTheirLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkLimits(t, rapid.SliceOfN(rapid.SliceOfN(rapid.StringN(0, 80, -1), 0, 32), 0, 100).Draw(t, "samples"))
	})
}

func FuzzLabels(f *testing.F) {
	f.Add("a,1,b,2\ntrace_id,0123456789abcdef0123456789abcdef,span_id,00f067aa0ba902b7", []byte{0x49, 0x89, 0x86, 0x68, 1, 0, 0})
	f.Fuzz(func(t *testing.T, text string, code []byte) {
		var samples [][]string
		for line := range strings.SplitSeq(text, "\n") {
			samples = append(samples, strings.SplitN(line, ",", 32))
		}
		checkLimits(t, samples)
		require.Less(t, max(storedField(elf.EM_X86_64, code), storedField(elf.EM_AARCH64, code)), uint16(0x300))
	})
}

// tenants gives samples' labels to the runtime.
type tenants struct {
	*Runtime
	interval uint64
}

func newTenants(limit int) *tenants {
	return &tenants{Runtime: New(language.Host{Cache: cache.New(cache.Within(limit * labelShare))}, Labels{Enabled: true})}
}

func (ts *tenants) of(tenant uint64, labels []kernelLabel) (*aggregate.Labels, int) {
	var f fetch.Fetcher
	f.Reset(tenant)
	return ts.labelsOf(&language.Stack{Context: language.Context{Input: &unwind.Input{Fetcher: &f}, Interval: ts.interval}}, labels)
}
