package process

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

const maps = `00400000-00401000 r--p 00000000 fe:01 12                         /bin/a b
00401000-00405000 r-xp 00001000 fe:01 12                         /bin/a b\012c (deleted)
7f0000000000-7f0000001000 rwxp 00000000 00:00 0
7ffc00000000-7ffc00002000 r-xp 00000000 00:00 0                  [vdso]
`

func TestOnlyExecutableMappingsAreRead(t *testing.T) {
	mappings, err := parseMaps(strings.NewReader(maps), 5, 1000, 4)
	require.NoError(t, err)
	assert.Equal(t, []*Mapping{
		{Start: 0x401000, End: 0x405000, Offset: 0x1000, Time: 5, Source: objfile.Source{Device: perf.Device(0xfe, 1), Inode: 12, Path: "/bin/a b\nc"}},
		{Start: 0x7f0000000000, End: 0x7f0000001000, Time: 5},
		{Start: 0x7ffc00000000, End: 0x7ffc00002000, Time: 5, Source: objfile.Source{Path: "[vdso]"}},
	}, mappings)

	_, err = parseMaps(strings.NewReader(maps), 5, 200, 4)
	assert.ErrorContains(t, err, "more than 200")
	_, err = parseMaps(strings.NewReader(maps), 5, 1000, 3)
	assert.ErrorIs(t, err, errTooLong)
}

func TestTheLatestMappingOfEachAddressWins(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var lines strings.Builder
		var want [64]string
		for i := range rapid.IntRange(0, 12).Draw(t, "count") {
			start, offset := rapid.IntRange(0, 63).Draw(t, "start"), rapid.IntRange(0, 99).Draw(t, "offset")
			end := rapid.IntRange(start+1, 64).Draw(t, "end")
			fmt.Fprintf(&lines, "%x-%x r-xp %x 08:02 1   /%d\n", start, end, offset, i)
			for address := start; address < end; address++ {
				want[address] = fmt.Sprintf("/%d+%d", i, address-start+offset)
			}
		}
		mappings, err := parseMaps(strings.NewReader(lines.String()), 0, 10000, 100)
		require.NoError(t, err)
		var got [64]string
		for address := range uint64(len(got)) {
			if m := (&space{mappings: mappings}).find(address); m != nil {
				got[address] = fmt.Sprintf("%s+%d", m.Source.Path, address-m.Start+m.Offset)
			}
		}
		require.Equal(t, want, got)
	})
}

func FuzzParseMaps(f *testing.F) {
	f.Add(maps)
	f.Fuzz(func(t *testing.T, text string) {
		mappings, _ := parseMaps(strings.NewReader(text), 0, 10000, 100)
		for i, m := range mappings {
			require.True(t, m.Start < m.End && (i == 0 || mappings[i-1].End <= m.Start))
		}
	})
}
