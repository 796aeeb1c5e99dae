//go:build linux

package symbolize

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

const compared = 10000

// compile builds a program with a command that lacks only its output.
func compile(t testing.TB, command string) string {
	t.Helper()
	words, program := strings.Fields(command), filepath.Join(t.TempDir(), "shop")
	testbed.Run(t, words[0], append(words[1:], "-o", program)...)
	return program
}

// pick draws distinct addresses in functions, each byte as likely as any other.
func pick(t testing.TB, functions []elf.Symbol, count int) []uint64 {
	var addresses []uint64
	for _, s := range functions {
		for offset := range s.Size {
			addresses = append(addresses, s.Value+offset)
		}
	}
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	require.GreaterOrEqual(t, len(addresses), count)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	return slices.Sorted(slices.Values(addresses[:count]))
}

// settled asks again for what a busy machine has put off, as later intervals would.
func settled(t testing.TB, s *Symbolizer, file *objfile.File, addresses []uint64) (symbols []Symbol, err error) {
	testbed.WaitFor(t, "every name", func() bool {
		symbols, err = s.File(file, addresses)
		return !errors.Is(err, guard.ErrStuck)
	})
	return symbols, err
}

func ask(t *testing.T, addresses []uint64, tool string, arguments ...string) string {
	testbed.NeedTool(t, tool)
	var input, complaints bytes.Buffer
	for _, address := range addresses {
		fmt.Fprintf(&input, "%#x\n", address)
	}
	command := exec.Command(tool, arguments...)
	command.Stdin, command.Stderr = &input, &complaints
	out, err := command.Output()
	require.NoError(t, err, "%s", &complaints)
	return string(out)
}

type place struct {
	function, file string
	line           uint32
}

func placesOf(s Symbol) (places []place) {
	for _, l := range s.Lines {
		places = append(places, place{cmp.Or(l.Function.SystemName, l.Function.Name), l.Function.File, l.Number})
	}
	return places
}

var position = regexp.MustCompile(`^(.*):(\d+|\?)`)

// parsePlaces reads pairs of lines: a function, and then file:line.
func parsePlaces(lines []string) (places []place) {
	for pair := range slices.Chunk(lines, 2) {
		match := position.FindStringSubmatch(pair[1])
		line, _ := strconv.Atoi(match[2])
		function, _, _ := strings.Cut(pair[0], "@") // a symbol version
		places = append(places, place{function, match[1], uint32(line)})
	}
	return places
}

func addr2line(t *testing.T, tool, program string, addresses []uint64) (all [][]place) {
	for _, answer := range regexp.MustCompile(`(?m)^0x[0-9a-f]+\n`).Split(ask(t, addresses, tool, "-afi", "-e", program), -1)[1:] {
		all = append(all, parsePlaces(strings.Split(strings.TrimSpace(answer), "\n")))
	}
	require.Len(t, all, len(addresses))
	return all
}

// agree compares every function, file and line at an address. The outermost
// function may go by any symbol at its place, and a line of 0 has no file.
func agree(got, want []place, aliases map[string][]uint64) bool {
	outer := len(got) - 1
	if len(got) != len(want) {
		return false
	}
	for i, g := range got {
		w := want[i]
		alias := i == outer && slices.ContainsFunc(aliases[g.function], func(at uint64) bool { return slices.Contains(aliases[w.function], at) })
		// addr2line repeats a directory that is relative, as Debian's are.
		sameFile := path.Clean(g.file) == path.Clean(w.file) || !path.IsAbs(w.file) && strings.HasSuffix(path.Clean(w.file), "/"+g.file)
		if g.function != w.function && !alias || g.line != w.line || g.line != 0 && !sameFile {
			return false
		}
	}
	return true
}

// oracle is a tool, with what it gets wrong.
type oracle struct {
	tool string
	// wrongFile is for binutils 2.40 on DWARF 5. It starts each sequence of lines in
	// file 0, where the standard has file 1, and so puts a header's lines in the unit's own file.
	wrongFile bool
}

var (
	gnu, gnuOnDWARF5 = oracle{tool: "addr2line"}, oracle{tool: "addr2line", wrongFile: true}
	llvm             = oracle{tool: "llvm-addr2line-19"}
)

func assertAgreement(t *testing.T, file *objfile.File, described string, oracles ...oracle) {
	parsed, err := elf.NewFile(bytes.NewReader(read(t, described)))
	require.NoError(t, err)
	all, err := parsed.Symbols()
	require.NoError(t, err)
	aliases := map[string][]uint64{}
	for _, s := range all {
		name, _, _ := strings.Cut(s.Name, "@")
		for _, name := range []string{name, name[:strings.Index(name+".", ".")]} { // parse.cold is parse
			aliases[name] = append(aliases[name], s.Value)
		}
	}
	addresses := pick(t, functions(t, read(t, described)), compared)
	symbols, err := settled(t, New("", roomy()), file, addresses)
	require.NoError(t, err)
	for _, o := range oracles {
		wrong, inFile, inlined := 0, 0, 0
		for i, want := range addr2line(t, o.tool, described, addresses) {
			got := placesOf(symbols[i])
			if o.wrongFile && len(got) > 0 && !agree(got, want, aliases) {
				want[0].file = got[0].file
				inFile++
			}
			if !agree(got, want, aliases) {
				if wrong++; wrong <= 5 {
					t.Logf("at %#x:\n got %v\nwant %v", addresses[i], got, want)
				}
			} else if len(got) > 1 {
				inlined++
			}
		}
		t.Logf("of %d, %d differ from %s and %d more in the innermost file alone; %d have inlined calls", compared, wrong, o.tool, max(inFile-wrong, 0), inlined)
		assert.LessOrEqual(t, wrong, compared/1000)
		assert.Greater(t, inlined, compared/10)
	}
}

// binutils 2.40 cannot read 64-bit DWARF, and misses the inlined calls whose
// ranges clang gives by index. LLVM 19 cannot read .zdebug sections.
func TestNamesAndLinesAgreeWithAddr2line(t *testing.T) {
	for command, oracles := range map[string][]oracle{
		"gcc -O2 -gdwarf-4 -gz=zlib-gnu -no-pie testdata/shop.c":                                       {gnu},
		"gcc -O2 -gdwarf-5 -gz=zlib -flto -rdynamic testdata/shop.c":                                   {gnuOnDWARF5, llvm},
		"gcc -O2 -gdwarf-5 -gdwarf64 -Wl,--compress-debug-sections=zstd testdata/shop.c":               {llvm},
		"g++ -O2 -gdwarf-5 testdata/shop.cc":                                                           {gnuOnDWARF5, llvm},
		"clang++-19 -O2 -gdwarf-4 testdata/shop.cc":                                                    {gnu, llvm},
		"clang++-19 -O2 -gdwarf-5 -ffunction-sections -fuse-ld=lld -Wl,--gc-sections testdata/shop.cc": {llvm},
		"rustc -O -g testdata/shop.rs":                                                                 {gnu, llvm},
	} {
		t.Run(command, func(t *testing.T) {
			program := compile(t, command)
			assertAgreement(t, open(t, read(t, program)), program, oracles...)
		})
	}
}

// libc opens the C library with its debug file, and returns the path of that.
func libc(t testing.TB) (*objfile.File, string) {
	file, err := objfile.Open(strings.TrimSpace(testbed.Run(t, "gcc", "-print-file-name=libc.so.6")))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	debug := "/usr/lib/debug/.build-id/" + file.BuildIDs.GNU[:2] + "/" + file.BuildIDs.GNU[2:] + ".debug"
	if file.Debug, err = objfile.Open(debug); err != nil {
		testbed.Lacks(t, "libc6-dbg")
	}
	return file, debug
}

func TestLibcAgreesWithAddr2lineThroughItsDebugFile(t *testing.T) {
	file, debug := libc(t)
	assertAgreement(t, file, debug, gnuOnDWARF5, llvm)
}

func TestLibcsCompressedDWARFIsHeldInLittleMoreThanHalfItsSize(t *testing.T) {
	file, debug := libc(t)
	e, err := elf.Open(debug)
	require.NoError(t, err)
	defer e.Close()
	var inflated uint64
	for _, name := range []string{"info", "abbrev", "line", "str"} {
		inflated += e.Section(".debug_" + name).Size
	}
	index, err := dwarf.ReadIndex(file.Debug.ELF, func(int) error { return nil })
	require.NoError(t, err)
	assert.Less(t, float64(index.Bytes())/float64(inflated), 0.6)
}

// go tool addr2line gives the outermost function with the innermost line. The
// calls between them are checked against the DWARF that was stripped.
func TestStrippedGoAgreesWithGoToolAddr2lineAndItsDWARF(t *testing.T) {
	program := cmp.Or(os.Getenv("TESTBED_GO_PROGRAM"), testbed.GoWorkload(t))
	addresses := pick(t, functions(t, read(t, program)), compared)
	stripped := filepath.Join(t.TempDir(), "stripped")
	testbed.Run(t, "strip", "-o", stripped, program)
	symbols, err := settled(t, New("", roomy()), open(t, read(t, stripped)), addresses)
	require.NoError(t, err)

	byGo := parsePlaces(strings.Split(strings.TrimSpace(ask(t, addresses, "go", "tool", "addr2line", program)), "\n"))
	unlikeGo, unlikeDWARF, inlined := 0, 0, 0
	for i, want := range addr2line(t, "llvm-addr2line-19", program, addresses) {
		got := placesOf(symbols[i])
		require.NotEmpty(t, got)
		if inner := got[0]; byGo[i] != (place{outermost(symbols[i]), inner.file, inner.line}) {
			if unlikeGo++; unlikeGo <= 3 {
				t.Logf("at %#x: %v, and go tool addr2line has %v", addresses[i], got, byGo[i])
			}
		}
		if !slices.EqualFunc(got, want, func(g, w place) bool {
			return goSpelling.ReplaceAllString(g.function, "") == goSpelling.ReplaceAllString(w.function, "") &&
				(g.line == w.line || w.file == "??") // some generated functions have no DWARF
		}) {
			if unlikeDWARF++; unlikeDWARF <= 3 {
				t.Logf("at %#x: %v, and DWARF has %v", addresses[i], got, want)
			}
		} else if len(got) > 1 {
			inlined++
		}
	}
	t.Logf("of %d, %d differ from go tool addr2line and %d from DWARF, and %d have inlined calls", compared, unlikeGo, unlikeDWARF, inlined)
	assert.LessOrEqual(t, unlikeGo, compared/1000)
	assert.LessOrEqual(t, unlikeDWARF, compared/1000)
	assert.Greater(t, inlined, compared/10)
}
