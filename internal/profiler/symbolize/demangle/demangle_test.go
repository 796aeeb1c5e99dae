package demangle

import (
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/ianlancetaylor/demangle"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

var examples = map[string]string{
	"_ZNSt6vectorIiSaIiEE9push_backERKi":                        "std::vector::push_back",
	"_ZN4shop4CartD2Ev.cold":                                    "shop::Cart::~Cart",
	"_ZN12_GLOBAL__N_14nameB5cxx11Ev":                           "(anonymous namespace)::name",
	"_ZZN4shop4sortEPiS0_ENKUliiE0_clEii":                       "shop::sort::{lambda()#2}::operator()",
	"_ZThn8_N4shop4Cart3addEi":                                  "non-virtual thunk to shop::Cart::add",
	"_ZNK4shop4CartcvbEv":                                       "shop::Cart::operator bool",
	"_ZN4core3ptr23drop_in_place$LT$u8$GT$17h0123456789abcdefE": "core::ptr::drop_in_place<u8>",
	"_ZN4shop4main17h0123456789abcdefE.llvm.42":                 "shop::main",
	"_RINvCs1234_4shop5totalmEB2_":                              "shop::total::<u32>",
	"main":                                                      "",
	"_ZN4shop":                                                  "",
}

func TestReadableNames(t *testing.T) {
	for name, want := range examples {
		got, ok := Readable(name)
		assert.Equal(t, want, got, name)
		assert.Equal(t, want != "", ok, name)
	}
}

// What an outline leaves out besides template arguments.
var details = regexp.MustCompile(`\[abi:\w+\]|\(\)|\{lambda.*#|operator [^a-z].*|operator .*[:*&].*`)

func TestOutlinesAgreeWithWholeNames(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("this test reads Linux's libraries")
	}
	testbed.NeedTool(t, "clang-19") // llvm-19 comes without its library
	for _, library := range []string{
		testbed.Run(t, "g++", "-print-file-name=libstdc++.so"),
		strings.TrimSpace(testbed.Run(t, "llvm-config-19", "--libdir")) + "/libclang-cpp.so.19.1",
	} {
		total, wrong := 0, 0
		for line := range strings.Lines(testbed.Run(t, "nm", "-D", "--defined-only", "--without-symbol-versions", strings.TrimSpace(library))) {
			fields := strings.Fields(line)
			want, err := demangle.ToString(fields[2], demangle.NoParams, demangle.NoEnclosingParams, demangle.NoTemplateParams)
			if fields[1] != "T" && fields[1] != "W" || err != nil {
				continue
			}
			if total++; strings.HasPrefix(fields[2], "_ZT") || strings.HasPrefix(fields[2], "_ZG") {
				want, _, _ = strings.Cut(want, "(") // thunks and clones keep their parameters there
			}
			if got, _ := Readable(fields[2]); details.ReplaceAllString(got, "") != details.ReplaceAllString(want, "") {
				if wrong++; wrong < 10 {
					t.Logf("%s: %q, not %q", fields[2], got, want)
				}
			}
		}
		t.Logf("%d of %d differ", wrong, total)
		assert.Greater(t, total, 3000)
		assert.LessOrEqual(t, wrong, total/1000)
	}
}

// bombs double at every step, when they are read in full.
func bombs() []string {
	cpp, rust := "_ZZ1fIiEv1aIT_E", "_RINvC1a1fTuuE"
	for i, previous := 0, 8; i < 200; i++ {
		earlier := "S" + strings.ToUpper(strconv.FormatInt(int64(2+i), 36)) + "_"
		cpp += "S0_I" + earlier + earlier + "E"
		if at := len(rust) - 2; previous <= 62 {
			earlier = "B" + string((digits + lower + upper)[previous-1]) + "_"
			rust, previous = rust+"T"+strings.Repeat(earlier, 3)+"E", at
		}
	}
	return []string{cpp + "E1g", rust + "E", "_ZN1acv" + strings.Repeat("T_I", 500) + "i" + strings.Repeat("E", 501)}
}

func TestNamesThatExplodeAreReadInBounds(t *testing.T) {
	for i, want := range []string{"f::g", "a::f::<((), ()), (((), ()), ", "a::operator ?"} {
		got, _ := Readable(bombs()[i])
		assert.True(t, strings.HasPrefix(got, want), "%.100s", got)
		assert.LessOrEqual(t, len(got), 1024)
	}
}

func checkBounds(t require.TestingT, name string) {
	text, _ := Readable(name)
	require.LessOrEqual(t, len(text), 1024)
	if strings.HasPrefix(name, "_Z") {
		simple, _ := outline(name)
		require.LessOrEqual(t, len(simple), 2*len(name))
	}
}

func TestAnyTextIsSurvived(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkBounds(t, rapid.StringMatching(`_[ZR](N|I|E|Z|S_|T_|Ul|cv|Dp|X|L|sr|B0_|1a|i|[ -~]){0,200}`).Draw(t, "name"))
	})
}

func FuzzReadable(f *testing.F) {
	for name := range examples {
		f.Add(name)
	}
	for _, name := range bombs() {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) { checkBounds(t, name[:min(len(name), 4096)]) })
}
