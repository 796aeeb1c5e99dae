//go:build linux

package symbolize

import (
	"bytes"
	"debug/elf"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// shop builds a program, and returns some addresses with their symbols.
func shop(t *testing.T, command string) (program string, addresses []uint64, want []Symbol) {
	program = compile(t, command)
	addresses = pick(t, functions(t, read(t, program)), 1000)
	want, err := settled(t, New("", roomy()), open(t, read(t, program)), addresses)
	require.NoError(t, err)
	require.True(t, slices.ContainsFunc(want, func(s Symbol) bool { return len(s.Lines) == 3 }))
	return program, addresses, want
}

func TestADebugFileCountsOnlyIfItsChecksumIsRightAndOnlyForWhoHasIt(t *testing.T) {
	program, addresses, want := shop(t, "gcc -O2 -g testdata/shop.c -Wl,--build-id=none")
	testbed.SplitDebug(t, program, program+".debug")
	s, file := New("", roomy()), open(t, read(t, program))
	file.Debug = open(t, read(t, program+".debug"))
	got, err := settled(t, s, file, addresses)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	file.Debug = open(t, append(read(t, program+".debug"), 0))
	got, err = settled(t, s, file, addresses)
	assert.ErrorContains(t, err, "has the checksum")
	assert.Equal(t, make([]Symbol, len(addresses)), got)

	file.Debug = nil
	got, err = settled(t, s, file, addresses)
	assert.NoError(t, err)
	assert.Equal(t, make([]Symbol, len(addresses)), got)
}

func TestWhatDwzMovedIsFollowed(t *testing.T) {
	program, addresses, want := shop(t, "g++ -O2 -g testdata/shop.cc")
	testbed.Copy(t, program, program+".twin")
	testbed.Run(t, "dwz", "-m", program+".common", program, program+".twin")
	s, file := New("", roomy()), open(t, read(t, program))
	got, err := settled(t, s, file, addresses)
	assert.ErrorContains(t, err, "supplementary debug file")
	assert.Equal(t, outermost(want[999]), outermost(got[999]), "the symbol table is still used")

	file.Supplement = open(t, read(t, program+".common"))
	got, err = settled(t, s, file, addresses)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

// compressed returns a program's symbols as xz packs them with some options.
func compressed(t testing.TB, program string, options ...string) []byte {
	mini := t.TempDir() + "/mini"
	testbed.Run(t, "objcopy", "--only-keep-debug", program, mini)
	testbed.Run(t, "xz", append(options, mini)...)
	return read(t, mini+".xz")
}

func withMiniDebugInfo(t *testing.T, program string, section []byte) *objfile.File {
	path := t.TempDir() + "/stripped"
	require.NoError(t, os.WriteFile(path+".xz", section, 0o600))
	testbed.Run(t, "objcopy", "--strip-all", "--add-section", ".gnu_debugdata="+path+".xz", program, path)
	return open(t, read(t, path))
}

func TestMiniDebugInfoNamesAStrippedProgram(t *testing.T) {
	program := testbed.CWorkload(t, "loop", "-static", "-DSTATIC")
	for _, options := range [][]string{nil, {"--block-size=4096", "--check=sha256"}, {"-T2", "--check=none"}} {
		assertNames(t, withMiniDebugInfo(t, program, compressed(t, program, options...)), functions(t, read(t, program)))
	}

	bomb := t.TempDir() + "/bomb"
	testbed.Run(t, "truncate", "-s", "40M", bomb)
	testbed.Run(t, "xz", "-0", bomb)
	_, err := New("", roomy()).File(withMiniDebugInfo(t, program, read(t, bomb+".xz")), []uint64{1})
	assert.ErrorContains(t, err, "is over 33554432 bytes")
}

func surviveXZ(t require.TestingT, data []byte) {
	if _, err := inflateXZ(data, func(int) error { return nil }); err != nil {
		require.ErrorIs(t, err, objfile.ErrMalformed)
	}
}

func TestDamagedMiniDebugInfoIsSurvived(t *testing.T) {
	seed := compressed(t, testbed.CWorkload(t, "loop"), "--block-size=2048")
	rapid.Check(t, func(t *rapid.T) {
		data := slices.Clone(seed)
		data[rapid.IntRange(0, len(data)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "value")
		surviveXZ(t, data[:len(data)-rapid.IntRange(0, len(data)).Draw(t, "cut")])
	})
}

func FuzzXZ(f *testing.F) {
	f.Add(compressed(f, testbed.CWorkload(f, "loop"), "--block-size=2048"))
	f.Fuzz(func(t *testing.T, data []byte) { surviveXZ(t, data) })
}

type countingReader struct {
	io.ReaderAt
	bytes int
}

func (r *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	r.bytes += len(p)
	return r.ReaderAt.ReadAt(p, offset)
}

func count(file *objfile.File) *countingReader {
	r := &countingReader{ReaderAt: file.ReaderAt}
	file.ReaderAt = r
	return r
}

func TestAnAddressIsReadOnceAndTheCacheChangesOnlyTheCost(t *testing.T) {
	program, addresses, want := shop(t, "gcc -O2 -g testdata/shop.c -gz")
	file := open(t, read(t, program))
	for _, entries := range []int{100, 1} {
		s := New("", cache.New(cache.Limits{Entries: entries, Bytes: 1 << 20, Idle: time.Hour}))
		_, err := settled(t, s, file, addresses[300:600])
		require.NoError(t, err)
		_, err = settled(t, s, file, addresses)
		require.NoError(t, err)
		reads := count(file)
		got, err := s.File(file, addresses)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Zero(t, reads.bytes)
	}
}

func TestDWARFThatDoesNotFitLeavesTheSymbolsAndIsTriedOnce(t *testing.T) {
	file, debug := libc(t)
	all := functions(t, read(t, debug))
	local := all[slices.IndexFunc(all, func(s elf.Symbol) bool { return s.Name == "_int_malloc" })]
	s, reads := New("", cache.New(cache.Within(7<<20))), count(file.Debug)
	for i := range uint64(2) {
		reads.bytes = 0
		got, err := settled(t, s, file, []uint64{local.Value + i})
		assert.ErrorIs(t, err, objfile.ErrTooLarge)
		assert.Equal(t, []place{{function: "_int_malloc"}}, placesOf(got[0]))
	}
	assert.Less(t, reads.bytes, 4096)
	assert.Less(t, s.cache.Trim(time.Now())[cache.Symbols], 1<<20)
}

// patched shows a file with some bytes changed.
type patched struct {
	io.ReaderAt
	at    int64
	patch []byte
}

func (r patched) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.ReaderAt.ReadAt(p, offset)
	if from, to := max(offset, r.at), min(offset+int64(n), r.at+int64(len(r.patch))); from < to {
		copy(p[from-offset:to-offset], r.patch[from-r.at:])
	}
	return n, err
}

// goDamage returns a check that a real Go program's names survive a change to its table.
func goDamage(t testing.TB) func(t require.TestingT, at uint32, patch []byte) {
	data := read(t, testbed.GoWorkload(t))
	addresses := pick(t, functions(t, data), 500)
	return func(rt require.TestingT, at uint32, patch []byte) {
		file, err := objfile.NewFile(bytes.NewReader(data), int64(len(data)))
		require.NoError(rt, err)
		table := file.Section(".gopclntab")
		// A long patch is likely to hit what these addresses use.
		file.ReaderAt = patched{file.ReaderAt, int64(table.Offset + uint64(at)%table.Size), bytes.Repeat(patch, 1000)}
		_, err = New("", roomy()).File(file, addresses)
		require.NotRegexp(rt, "panic", err)
	}
}

func TestDamagedGoTablesAreSurvived(t *testing.T) {
	check := goDamage(t)
	rapid.Check(t, func(t *rapid.T) {
		check(t, rapid.Uint32().Draw(t, "at"), rapid.SliceOfN(rapid.Byte(), 1, 64).Draw(t, "patch"))
	})
}

func FuzzGoTable(f *testing.F) {
	check := goDamage(f)
	f.Add(uint32(300000), []byte{2, 1, 0, 0})
	f.Fuzz(func(t *testing.T, at uint32, patch []byte) { check(t, at, patch[:min(len(patch), 256)]) })
}
