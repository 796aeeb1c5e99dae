//go:build linux

package cfi

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// number gives a register's DWARF number from readelf's name, or false for a vector register.
func number(name string, rule *Rule) (int, bool) {
	i := slices.Index(strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15"), name)
	switch {
	case i >= 0:
		return i, true
	case name == "ra":
		return int(rule.ReturnAddress), true
	case name == "sp":
		return 31, true
	}
	i, err := strconv.Atoi(strings.TrimPrefix(name, "x"))
	return i, err == nil
}

// spell writes a recipe as readelf does, which shows "u" also for a register that has no rule.
func spell(r Recipe) string {
	switch r.How {
	case AtOffset:
		return fmt.Sprintf("c%+d", r.Offset)
	case IsOffset:
		return fmt.Sprintf("v%+d", r.Offset)
	case InRegister:
		return fmt.Sprintf("r%d", r.Register)
	case AtExpression:
		return "exp"
	case IsExpression:
		return "vexp"
	}
	return "u"
}

func ruleAt(t *testing.T, x *Index, e *objfile.ELF, address uint64) (found Rule) {
	f, covered, err := x.Find(e, address)
	require.NoError(t, err)
	require.True(t, covered, "%#x", address)
	require.NoError(t, f.Rows(func(start uint64, rule *Rule) {
		if start <= address {
			found = *rule
		}
	}))
	return found
}

func compareWithReadelf(t *testing.T, path string) (rows int) {
	data := read(t, path)
	e, err := objfile.ReadELF(bytes.NewReader(data), uint64(len(data)))
	require.NoError(t, err)
	x, err := NewIndex(e, 64<<20)
	require.NoError(t, err)

	var columns []string
	var start, end uint64
	lines := strings.Split(testbed.Run(t, "readelf", "--debug-dump=frames-interp,no-follow-links", path), "\n")
	for i, line := range lines {
		fields := slices.DeleteFunc(strings.Fields(line), func(field string) bool { return field[0] == '(' })
		switch {
		case len(fields) > 3 && (fields[3] == "FDE" || fields[3] == "CIE"):
			start, end = 0, 0
			_, _ = fmt.Sscanf(fields[len(fields)-1], "pc=%x..%x", &start, &end) // a CIE has no range
		case len(fields) > 1 && fields[0] == "LOC":
			columns = fields[2:]
		case len(fields) > 1 && len(fields[0]) == 16:
			address, err := strconv.ParseUint(fields[0], 16, 64)
			require.NoError(t, err)
			if address >= end || strings.HasPrefix(lines[i+1], fields[0]) {
				continue // a row that covers nothing
			}
			rule := ruleAt(t, x, e, address)
			if name, offset, ok := strings.Cut(fields[1], "+"); ok {
				register, _ := number(name, &rule)
				require.Equal(t, fmt.Sprint(InRegister, register, " ", offset), fmt.Sprint(rule.CFA.How, rule.CFA.Register, rule.CFA.Offset), line)
			} else {
				require.Equal(t, "v"+fields[1], spell(rule.CFA), line)
			}
			for column, name := range columns {
				if register, ok := number(name, &rule); ok {
					require.Equal(t, strings.Replace(fields[2+column], "s", "u", 1), spell(rule.Registers[register]), "%s in %s", name, line)
					rule.Registers[register] = Recipe{}
				}
			}
			require.Equal(t, [Registers]Recipe{}, rule.Registers, "rules that readelf does not show in %s", line)
			rows++
		}
	}
	return rows
}

func TestRulesAgreeWithReadelfAtEveryRow(t *testing.T) {
	for _, compiler := range []string{"gcc", "aarch64-linux-gnu-gcc"} {
		for _, library := range []string{"libc.so.6", "libstdc++.so.6"} {
			t.Run(compiler+"/"+library, func(t *testing.T) {
				path := strings.TrimSpace(testbed.Run(t, compiler, "-print-file-name="+library))
				if path == library {
					testbed.Lacks(t, library+" for "+compiler)
				}
				rows := compareWithReadelf(t, path)
				t.Logf("%d rows agree", rows)
				assert.Greater(t, rows, 10000)
			})
		}
	}
	for _, flags := range [][]string{{"-Wl,--no-eh-frame-hdr"}, {"-g", "-fno-asynchronous-unwind-tables"}, {"-g", "-gz", "-fno-asynchronous-unwind-tables"}} {
		assert.Greater(t, compareWithReadelf(t, testbed.Stacks(t, "gcc", flags...)), 30, flags)
	}
}

type fakeThread struct{}

func (fakeThread) Register(number uint64) (uint64, bool) { return 0x100 * number, number < Registers }
func (fakeThread) Load(address uint64) (uint64, bool)    { return address + 0xab0000, address != 0 }

func TestExpressions(t *testing.T) {
	for code, want := range map[string]uint64{
		"":             5,
		"\x76\x78\x06": 0xab05f8, // a realigned frame: what lies at rbp-8
		"\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22": 0x708, // early in a PLT entry
		"\x77\x08\x80\x0b\x3f\x1a\x3b\x2a\x33\x24\x22": 0x710, // after its push
		"\x09\xfe\x1f":             2,
		"\x31\x16\x1c\x20":         3,
		"\x94\x01":                 5,
		"\x31\x28\x01\x00\x13":     5, // a branch past a drop
		"\x30\x28\x02\x00\x23\x01": 6, // a branch not taken
	} {
		got, ok := Evaluate(code, 5, fakeThread{})
		assert.True(t, ok, "%q", code)
		assert.Equal(t, want, got, "%q", code)
	}
	for _, code := range []string{"\x2f\xfd\xff", "\x13", "\x22", "\x30\x06", "\x92\x40\x00", "\x0e\x01", "\xff", strings.Repeat("\x12", 20)} {
		_, ok := Evaluate(code, 5, fakeThread{})
		assert.False(t, ok, "%q", code)
	}
}

func FuzzEvaluate(f *testing.F) {
	f.Add("\x77\x08\x80\x00\x3f\x1a\x3b\x2a\x33\x24\x22")
	f.Fuzz(func(t *testing.T, code string) {
		first, ok := Evaluate(code, 5, fakeThread{})
		second, okAgain := Evaluate(code, 5, fakeThread{})
		require.True(t, ok == okAgain && first == second)
	})
}

// readAll must not panic, and must give only ordered rows within their function.
func readAll(t require.TestingT, data []byte) {
	e, err := objfile.ReadELF(bytes.NewReader(data), uint64(len(data)))
	if err != nil {
		return
	}
	x, _ := NewIndex(e, 1<<20)
	require.LessOrEqual(t, x.Bytes(), 8<<20)
	for address := uint64(0x1000); address < 0x1800; address += 29 {
		f, covered, err := x.Find(e, address)
		if err != nil {
			require.ErrorIs(t, err, objfile.ErrMalformed)
		} else if covered {
			require.True(t, f.Start <= address && address < f.End)
			next := f.Start
			_ = f.Rows(func(start uint64, _ *Rule) {
				require.True(t, next <= start && start < f.End)
				next = start + 1
			})
		}
	}
}

func seeds(t testing.TB) [][]byte {
	return [][]byte{
		read(t, testbed.Stacks(t, "gcc", "-s")),
		read(t, testbed.Stacks(t, "gcc", "-s", "-Wl,--no-eh-frame-hdr")),
		read(t, testbed.Stacks(t, "gcc", "-g1", "-fno-asynchronous-unwind-tables")),
	}
}

func TestDamageToTheRulesIsSurvived(t *testing.T) {
	files := seeds(t)
	rapid.Check(t, func(t *rapid.T) {
		data := slices.Clone(rapid.SampledFrom(files).Draw(t, "file"))
		e, err := objfile.ReadELF(bytes.NewReader(data), uint64(len(data)))
		require.NoError(t, err)
		for range rapid.IntRange(1, 10).Draw(t, "changes") {
			s := e.Section(rapid.SampledFrom([]string{".eh_frame_hdr", ".debug_frame"}).Draw(t, "section"), ".eh_frame")
			data[s.Offset+rapid.Uint64Range(0, s.Size-1).Draw(t, "at")] = rapid.Byte().Draw(t, "value")
		}
		readAll(t, data)
	})
}

func FuzzFile(f *testing.F) {
	for _, seed := range seeds(f) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) { readAll(t, data) })
}
