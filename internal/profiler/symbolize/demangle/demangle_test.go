package demangle

import (
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var examples = map[string]string{
	"_ZNSt6vectorIiSaIiEE9push_backERKi":          "std::vector::push_back",
	"_ZN12_GLOBAL__N_14nameB5cxx11Ev":             "(anonymous namespace)::name",
	"_ZZN4shop4sortEPiS0_ENKUliiE0_clEii":         "shop::sort::{lambda#2}::operator()",
	"_ZThn8_N4shop4Cart3addEi":                    "non-virtual thunk to shop::Cart::add",
	"_ZNK4shop4CartcvbEv":                         "shop::Cart::operator bool",
	"_ZNK4shop4CartcvNS_5PriceEEv":                "shop::Cart::operator shop::Price",
	"_ZNK4shop3AnycvPT_IiEEv":                     "shop::Any::operator T*",
	"_ZNKSs5c_strEv":                              "std::string::c_str",
	"_ZNSsD1Ev":                                   "std::basic_string::~basic_string",
	"_ZN4shop17h0123456789abcdefEv":               "shop::h0123456789abcdef",
	"_ZZ1fIiEvDtsr1aIT_EE1bEEN1LcvS3_Ev":          "f::L::operator ?",
	"_ZN3std3env4_var17h5cc7320cfd4dc0c0E":        "std::env::_var",
	"_ZN4shop4main17h0000000000000000E":           "shop::main",
	"_ZN4shop13gr$uf6$$udf$e17h0123456789abcdefE": "shop::größe",
	"_ZN4shop9$LT$a$ua$17h0123456789abcdefE":      "shop::<a$ua$",
	"_RINvCs1234_4shop5totalmEB2_":                "shop::total::<u32>",
	"_RNCNCNvC4shop4main00":                       "shop::main::{closure#0}::{closure#0}",

	// A compiler's copies and pieces of a function go by its name.
	"_ZN4shop4CartD2Ev.cold":                    "shop::Cart::~Cart",
	"_Z5parsePKc.isra.0.part.0":                 "parse",
	"_ZN4shop4main17h0123456789abcdefE.llvm.42": "shop::main",
	"_RNvC4shop4main.llvm.42.cold":              "shop::main",

	// Stable Rust cannot write these yet. They are from rustc 1.95, whose own demangler agrees but cannot read !null.
	"_RINvCs4T4zK9Otvt5_5names4textKRe6974277320226772c3b6c39f65220a_EB2_":      `names::text::<"it's \"größe\"\n">`,
	"_RINvCs4T4zK9Otvt5_5names5shapeKVNtNtB2_5Shape4UnitUEB2_":                  `names::shape::<{names::Shape::Unit}>`,
	"_RINvCs4T4zK9Otvt5_5names5shapeKVNtNtB2_5Shape5NamedS1xan1_1yc79_EEB2_":    `names::shape::<{names::Shape::Named { x: -1, y: 'y' }}>`,
	"_RINvCs4T4zK9Otvt5_5names5shapeKVNtNtB2_5Shape5TupleTh1_b1_EEB2_":          `names::shape::<{names::Shape::Tuple(1, true)}>`,
	"_RINvCs4T4zK9Otvt5_5names8compoundKAh1_h2_EKTh3_EKRATa4_Re66697665_EEEB2_": `names::compound::<{[1, 2]}, {(3,)}, {&[(4, "five")]}>`,
	"_RINvCs12jkoC9p3aE_1p2ofWPhuEB2_":                                          "p::of::<*const u8 is !null>",
	"_RINvCs12jkoC9p3aE_1p2ofWaORan5_an1_Ra1_a9_EEB2_":                          `p::of::<i8 is -5..=-1 | 1..=9>`,
	"_RINvCs12jkoC9p3aE_1p2ofWhRh1_h9_EB2_":                                     `p::of::<u8 is 1..=9>`,

	// These only look mangled, or are another language's.
	"main": "", "_Z": "", "_R": "", "_ZN4shop": "", "_Zdelete_all": "", "_Zstd_read": "", "_Z2d_update": "", "_ZS_": "",
	"_ZGVdN4v_sin": "", "_Read": "", "_RC4_set_key": "", "_RNG_seed": "", "_D4shop5totalFiZi": "",
	"gopkg.in/yaml%2ev3.Unmarshal": "",
}

func TestReadableNames(t *testing.T) {
	for name, want := range examples {
		got, ok := Readable(name)
		assert.Equal(t, want, got, name)
		assert.Equal(t, want != "", ok, name)
	}
}

func TestALongNameIsCutBetweenCharactersAndMarked(t *testing.T) {
	for name, want := range map[string]string{
		"_Z1024" + strings.Repeat("a", 1024) + "v":                        strings.Repeat("a", 1024),
		"_Z1025" + strings.Repeat("a", 1025) + "v":                        strings.Repeat("a", 1021) + "…",
		"_Z1200" + strings.Repeat("価", 400) + "v":                         strings.Repeat("価", 340) + "…",
		"_ZN4shop5totalE" + strings.Repeat("Pi", 3000):                    "shop::total",
		"_ZN4shop4CartI" + strings.Repeat("Pi", 3000) + "E5totalEv":       "shop::Cart…",
		"_ZZ4mainI" + strings.Repeat("Pi", 3000) + "EvvENKUlvE_clEv":      "main…",
		"_RINvC4shop5total" + strings.Repeat("Cs123456789_1a", 400) + "E": "shop::total::<" + strings.Repeat("a, ", 291) + "…",
	} {
		got, _ := Readable(name)
		assert.Equal(t, want, got, "%.40s", name)
	}
}

// substitution is how a C++ name refers to one of its earlier parts, counted from zero.
func substitution(i int) string {
	if i == 0 {
		return "S_"
	}
	return "S" + strings.ToUpper(strconv.FormatInt(int64(i-1), 36)) + "_"
}

// bombs are names that double at every step or go round in circles, with how their readable names start.
func bombs() map[string]string {
	templates, functions, tuples := "_ZZ1fIiEv1aIT_E", "_ZZ1fPi", "_RINvC1a1fTuuE"
	for i, previous := 0, 8; i < 200; i++ {
		templates += "S0_I" + strings.Repeat(substitution(3+i), 2) + "E"
		functions += "F" + strings.Repeat(substitution(i), 3) + "E"
		if at := len(tuples) - 2; previous <= 62 {
			earlier := "B" + string((digits + lower + upper)[previous-1]) + "_"
			tuples, previous = tuples+"T"+strings.Repeat(earlier, 3)+"E", at
		}
	}
	return map[string]string{
		templates + "E1g": "f::g",
		functions + "EN1Lcv" + substitution(200) + "Ev":                         "f::L::operator int*",
		"_ZN1acv" + strings.Repeat("T_I", 500) + "i" + strings.Repeat("E", 501): "a::operator T",
		"_ZN1acv" + strings.Repeat("P", 501) + "iEv":                            "",
		"_ZN1acv" + strings.Repeat("P", 500) + "iEv":                            "a::operator int***",
		tuples + "E":              "a::f::<((), ()), (((), ()), ",
		"_RNvB_1a":                "",
		"_RINvC1a1fFGzzzzzzz_EuE": "a::f::<for<'a, 'b, ",
		"_RINvC1a1f" + strings.Repeat("Nv", 400) + "C0" + strings.Repeat("0", 400) + strings.Repeat("B7_", 400) + "E": "",
	}
}

func TestNamesThatExplodeAreReadInBounds(t *testing.T) {
	for name, want := range bombs() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got, ok := Readable(name)
		runtime.ReadMemStats(&after)
		assert.True(t, strings.HasPrefix(got, want), "%.100s", got)
		assert.Equal(t, want != "", ok, "%.100s", name)
		assert.LessOrEqual(t, len(got), 1024)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20), "%.100s", name)
	}
}

func checkBounds(t require.TestingT, name string) {
	text, ok := Readable(name)
	require.LessOrEqual(t, len(text), 1024)
	require.Equal(t, ok, text != "")
	if !strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		require.True(t, utf8.ValidString(text), "%q", text)
	}
}

func TestAnyTextIsSurvived(t *testing.T) {
	names := rapid.OneOf(
		rapid.StringMatching(`_Z(N|I|E|Z|S_|T_|Ul|cv|Dp|X|L|sr|1a|i|[ -~]){0,200}`),
		rapid.StringMatching(`_ZN1acv(P|R|K|F|E|M|A1_|Dv2_|Do|S_|S0_|S1_|T_|1a|i){0,40}i{9}E{9}`),
		rapid.StringMatching(`_RINvC1a1f(B[0-9a-f]_|Nv|NC|I|E|T|D|F|G_|L0_|K|R|V|W|p|u|u3tda|0|C1a|[ -~]){0,200}`),
	)
	rapid.Check(t, func(t *rapid.T) { checkBounds(t, names.Draw(t, "name")) })
}

func TestAnyPathSurvivesEachMangling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		path := rapid.SliceOfN(rapid.StringMatching(`[_a-z][_a-zA-Z0-9]{0,20}`), 2, 8).Draw(t, "path")
		itanium, v0 := "_ZN", "_R"+strings.Repeat("Nv", len(path)-1)+"C"
		for _, part := range path {
			itanium += strconv.Itoa(len(part)) + part
			v0 += strconv.Itoa(len(part)) + "_" + part
		}
		suffix := rapid.SampledFrom([]string{"", ".cold", ".llvm.123"}).Draw(t, "suffix")
		for _, name := range []string{itanium + "Ev", itanium + "17h0123456789abcdefE", v0} {
			got, _ := Readable(name + suffix)
			require.Equal(t, strings.Join(path, "::"), got, name)
		}
	})
}

func FuzzReadable(f *testing.F) {
	for name := range examples {
		f.Add(name)
	}
	for name := range bombs() {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) { checkBounds(t, name) })
}
