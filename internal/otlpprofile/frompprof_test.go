package otlpprofile

import (
	"bytes"
	"compress/gzip"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

func number(num protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, num, protowire.VarintType), n)
}

func message(num protowire.Number, fields ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, num, protowire.BytesType), slices.Concat(fields...))
}

// rawPprof is a profile of one sample type with these further fields.
func rawPprof(fields ...[]byte) []byte {
	return slices.Concat(message(pprofwire.ProfileString), message(pprofwire.ProfileSampleType), slices.Concat(fields...))
}

func TestFromPprofNamesWhatIsWrong(t *testing.T) {
	id, value := number(pprofwire.EntryID, 1), number(pprofwire.SampleValue, 1)
	for want, data := range map[string][]byte{
		"no sample type":                              nil,
		"malformed protobuf":                          []byte("<!DOCTYPE html><html></html>"),
		"does not begin with the empty string":        message(pprofwire.ProfileSampleType),
		"over 64 sample types":                        bytes.Repeat(rawPprof(), 65),
		"several profiles":                            bytes.Repeat(rawPprof(number(pprofwire.ProfileTime, 1)), 2),
		"outside the years":                           rawPprof(number(pprofwire.ProfileTime, 1<<63)),
		"sample 0: it has 2 values for 1 sample type": rawPprof(message(pprofwire.ProfileSample, value, value)),
		"sample 0: there is no location 7":            rawPprof(message(pprofwire.ProfileSample, value, number(pprofwire.SampleLocations, 7))),
		"sample 0: malformed protobuf":                rawPprof(message(pprofwire.ProfileSample, value, message(pprofwire.SampleLocations, []byte{0x80}))),
		"sample 0: it takes over 256 KiB":             rawPprof(message(pprofwire.ProfileSample, bytes.Repeat(value, 1<<18))),
		"function 0: string 9 is outside":             rawPprof(message(pprofwire.ProfileFunction, id, number(pprofwire.FunctionName, 9))),
		"mapping 1: id 1 is zero or used twice":       rawPprof(message(pprofwire.ProfileMapping, id), message(pprofwire.ProfileMapping, id)),
		"location 0: there is no function 3":          rawPprof(message(pprofwire.ProfileLocation, id, message(pprofwire.LocationLine, number(pprofwire.LineFunction, 3)))),
	} {
		_, d, scope := newMessage()
		_, err := FromPprof(data, testLimit, d, scope)
		assert.ErrorContains(t, err, want)
	}
}

func TestASmallProfileCannotDecodeToMuchMoreThanTheLimit(t *testing.T) {
	const limit, many = 4 << 20, 200_000
	repeat := func(field func(i uint64) []byte) (out []byte) {
		for i := range uint64(many) {
			out = append(out, field(i+1)...)
		}
		return out
	}
	long := message(pprofwire.ProfileString, []byte(strings.Repeat("x", 1<<20)))
	for name, data := range map[string][]byte{
		"strings":  rawPprof(bytes.Repeat(message(pprofwire.ProfileString), many)),
		"comments": rawPprof(long, message(pprofwire.ProfileComment, bytes.Repeat([]byte{1}, 1000))),
		"samples":  rawPprof(bytes.Repeat(message(pprofwire.ProfileSample, number(pprofwire.SampleValue, 1)), many)),
		"lines":    rawPprof(message(pprofwire.ProfileLocation, number(pprofwire.EntryID, 1), bytes.Repeat(message(pprofwire.LocationLine), many))),
		"uses of one name": rawPprof(long, repeat(func(i uint64) []byte {
			return message(pprofwire.ProfileFunction, number(pprofwire.EntryID, i), number(pprofwire.FunctionName, 1))
		})),
		"labels": rawPprof(repeat(func(i uint64) []byte {
			return message(pprofwire.ProfileSample, number(pprofwire.SampleValue, 1), message(pprofwire.SampleLabel, number(pprofwire.LabelNum, i)))
		})),
	} {
		var before, after runtime.MemStats
		_, d, scope := newMessage()
		runtime.ReadMemStats(&before)
		_, err := FromPprof(data, limit, d, scope)
		runtime.ReadMemStats(&after)
		require.ErrorIs(t, err, ErrTooLarge, name)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(3*limit), name)
	}
}

func TestZerosAreLeftOutOfAllProfilesButOne(t *testing.T) {
	_, d, scope := newMessage()
	decode(t, encode(t, &profile.Profile{
		SampleType: []*profile.ValueType{{Type: "a"}, {Type: "b"}},
		Sample:     []*profile.Sample{{Value: []int64{0, 5}}, {Value: []int64{0, 0}}, {Value: []int64{-7, 0}}},
	}), d, scope)
	got := make([][]int64, 2)
	for i, p := range scope.Profiles().All() {
		for _, s := range p.Samples().All() {
			got[i] = append(got[i], SampleValue(s))
		}
	}
	assert.Equal(t, [][]int64{{5}, {0, -7}}, got, "the last type is pprof's default, and so comes first")
}

func TestInflate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain := bytes.Repeat(rapid.SliceOfN(rapid.Byte(), 1, 20).Draw(t, "unit"), rapid.IntRange(1, 500).Draw(t, "times"))
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, _ = w.Write(plain)
		require.NoError(t, w.Close())

		got, err := Inflate(zipped.Bytes(), len(plain))
		require.NoError(t, err)
		require.Equal(t, plain, got)
		_, err = Inflate(zipped.Bytes(), len(plain)-1)
		require.ErrorIs(t, err, ErrInflatesTooFar)
		_, err = Inflate(zipped.Bytes()[:rapid.IntRange(2, zipped.Len()-1).Draw(t, "cut")], len(plain))
		require.ErrorContains(t, err, "truncated gzip")
	})
}
