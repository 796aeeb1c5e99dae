package process

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

func originPaths(m *Mapping) (paths []string) {
	for _, origin := range m.origins() {
		paths = append(paths, origin.Source.Path)
	}
	return paths
}

func TestOnlyCodeBesideAnotherFileMayBeItsText(t *testing.T) {
	mappings, err := parseMaps(strings.NewReader(`400000-401000 r--p 00000000 08:01 11 /bin/server
401000-402000 r-xp 00001000 08:01 11 /bin/server
402000-600000 r-xp 00000000 00:00 0
600000-800000 r-xp 00000000 00:10 12 /anon_hugepage (deleted)
800000-801000 rw-p 00000000 00:00 0
10000000-10001000 r-xp 00000000 00:00 0
20000000-20001000 r-xp 00000000 08:01 13 /lib/libplain.so
20001000-20002000 rw-p 00001000 08:01 13 /lib/libplain.so
30000000-30200000 r-xs 00000000 00:11 14 /dev/hugepages/text
30200000-30201000 rw-p 00200000 08:01 15 /lib/libmoved.so
`), 1, math.MaxInt, math.MaxInt)
	require.NoError(t, err)
	want := [][]string{nil, {"/bin/server", "/anon_hugepage"}, {"/bin/server"}, nil, nil, {"/lib/libmoved.so"}}
	require.Len(t, mappings, len(want))
	for i, m := range mappings {
		assert.Equal(t, want[i], originPaths(m), "%x", m.Start)
	}
}

func TestWhatIsMappedOverACopyIsNotTakenForItsText(t *testing.T) {
	var s space
	file := objfile.Source{Inode: 11, Path: "/bin/server"}
	s.insert(&Mapping{Start: 0x1000, End: 0x4000, Source: file})
	s.insert(s.withOrigins(&Mapping{Start: 0x1000, End: 0x4000}))
	s.find(0x1000).Copy.Text = &Mapping{Start: 0x1000, End: 0x4000, Source: file}
	view := View{space: &s}
	assert.Equal(t, file, view.Find(0x2000).Source)

	s.insert(s.withOrigins(&Mapping{Start: 0x2000, End: 0x3000}))
	for _, address := range []uint64{0x1000, 0x2000, 0x3000} {
		assert.Zero(t, view.Find(address).Source)
		assert.Equal(t, []string{file.Path}, originPaths(view.Find(address)), "it is compared again")
	}
	assert.Equal(t, bytesOf(s.mappings...), s.bytes)
}
