package perf

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestCPULists(t *testing.T) {
	cpus, err := parseCPUList("0-3,6,8-9\n")
	require.NoError(t, err)
	assert.Equal(t, []int{0, 1, 2, 3, 6, 8, 9}, cpus)
	for _, bad := range []string{"", "3-1", "1,1", "0-", "a", "0-99999999"} {
		_, err := parseCPUList(bad)
		assert.Error(t, err, bad)
	}
}

func TestAnyCPUListReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []int
		var parts []string
		for next, i := 0, rapid.IntRange(1, 8).Draw(t, "ranges"); i > 0; i-- {
			first := next + rapid.IntRange(0, 5).Draw(t, "gap")
			next = first + rapid.IntRange(1, 5).Draw(t, "length")
			parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%d-%d", first, next-1), fmt.Sprintf("-%d", first)))
			for cpu := first; cpu < next; cpu++ {
				want = append(want, cpu)
			}
		}
		got, err := parseCPUList(strings.Join(parts, ","))
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func FuzzParseCPUList(f *testing.F) {
	f.Add("0-3,6")
	f.Fuzz(func(t *testing.T, text string) {
		cpus, err := parseCPUList(text)
		require.True(t, err != nil || slices.IsSorted(cpus) && len(cpus) > 0 && len(cpus) <= 1<<16)
	})
}

// encodeMap lays a record out as linux/perf_event.h describes PERF_RECORD_MMAP2.
func encodeMap(r Record) []byte {
	data := native.AppendUint32(native.AppendUint32(nil, recordMmap2), 0)
	data = native.AppendUint32(native.AppendUint32(data, r.PID), r.PID+1)
	for _, field := range []uint64{r.Start, r.Length, r.Offset, r.Device<<32 | r.Device>>32, r.Inode, r.Generation, 0} {
		data = native.AppendUint64(data, field)
	}
	data = append(append(data, r.Name...), make([]byte, 8-len(r.Name)%8)...)
	data = native.AppendUint64(data, r.Time)
	native.PutUint16(data[6:], uint16(len(data)))
	return data
}

var mapRecords = rapid.Custom(func(t *rapid.T) Record {
	number := func() uint64 { return rapid.Uint64().Draw(t, "field") }
	return Record{
		Kind: Map, Time: number(), PID: rapid.Uint32Min(1).Draw(t, "pid"), Start: number(), Length: number(), Offset: number(),
		Device: number(), Inode: number(), Generation: number(), Name: rapid.StringMatching(`/[^\x00]{0,60}`).Draw(t, "path"),
	}
})

func FuzzParseRecord(f *testing.F) {
	f.Add(encodeMap(Record{PID: 1, Name: "/bin/sh"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, ok := parseRecord(data, &recentPaths{})
		require.True(t, !ok || r.Kind != 0 && r.Kind != Gap && len(r.Name) < len(data))
	})
}
