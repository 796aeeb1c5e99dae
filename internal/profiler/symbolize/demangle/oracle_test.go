//go:build linux

package demangle

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// compile runs a command that lacks only its output, and returns the path of that.
func compile(t *testing.T, command string) string {
	words, output := strings.Fields(command), filepath.Join(t.TempDir(), "names")
	testbed.Run(t, words[0], append(words[1:], "-o", output)...)
	return output
}

// mangledFunctions lists the mangled names of the functions that nm finds with some arguments.
func mangledFunctions(t *testing.T, arguments ...string) (names []string) {
	for line := range strings.Lines(testbed.Run(t, "nm", append(arguments, "--defined-only", "--without-symbol-versions")...)) {
		if fields := strings.Fields(line); len(fields) == 3 && strings.ContainsAny(fields[1], "TtWi") && IsMangled(fields[2]) {
			names = append(names, fields[2])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// filter has a tool demangle names, one on a line.
func filter(t *testing.T, names []string, tool string, arguments ...string) []string {
	testbed.NeedTool(t, tool)
	command := exec.Command(tool, arguments...)
	command.Stdin = strings.NewReader(strings.Join(names, "\n") + "\n")
	out, err := command.Output()
	require.NoError(t, err)
	lines := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	require.Len(t, lines, len(names))
	return lines
}

var (
	cppToken = regexp.MustCompile(`\boperator(<=>|<<=?|>>=?|->\*?|[<>]=?) ?|->|[<>()]|\w+|[^<>()\w-]+|-`)
	// The parameters of a function that encloses another, of a thunk's target, or of a lambda.
	innerParameters = regexp.MustCompile(`(operator\(\)|[^:( ]|operator )\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)(?: const| volatile| &&?)*(::|#)`)
	abiTagOrFriend  = regexp.MustCompile(`\[abi:\w+\]|\bfriend `)
	llvmClosure     = regexp.MustCompile(`'(lambda|unnamed)(\d*)'`)
	// c++filt spells out the templates that the source calls std::string and std::ostream.
	typedef = regexp.MustCompile(`basic_(string|i?o?stream)\b`)
)

// shortened leaves out of a tool's name what docs/names.md says is left out.
func shortened(name string) string {
	var kept strings.Builder
	var open []string
	for _, token := range cppToken.FindAllString(abiTagOrFriend.ReplaceAllString(name, ""), -1) {
		switch last := len(open) - 1; {
		case last < 0 && token != "<":
			if strings.HasPrefix(token, "operator") {
				token = strings.TrimSpace(token)
			}
			kept.WriteString(token)
		case token == "(", token == "<" && !slices.Contains(open, "("): // in parentheses it may be an operator
			open = append(open, token)
		case token == ")", token == ">" && open[last] == "<":
			open = open[:last]
		}
	}
	name = innerParameters.ReplaceAllString(kept.String(), "$1$2")
	return llvmClosure.ReplaceAllStringFunc(name, func(closure string) string {
		match := llvmClosure.FindStringSubmatch(closure)
		number := 1
		if n, err := strconv.Atoi(match[2]); err == nil {
			number = n + 2
		}
		return "{" + strings.Replace(match[1], "unnamed", "unnamed type", 1) + "#" + strconv.Itoa(number) + "}"
	})
}

// sameCpp compares a readable name with a tool's.
func sameCpp(got, tools string) bool {
	want := shortened(tools)
	if strings.Contains(want, "thunk to ") || strings.Contains(want, "clone for ") { // these keep their parameters
		want = want[:strings.Index(want+"(", "(")]
		got = got[:strings.Index(got+"(", "(")]
	}
	return got == want || typedef.ReplaceAllString(got, "$1") == typedef.ReplaceAllString(want, "$1")
}

// unlikeCppTools returns the names that neither tool agrees with. Each cannot read some names, and misreads a few.
func unlikeCppTools(t *testing.T, names []string) (unlike []string) {
	gnu, llvm := filter(t, names, "c++filt", "--no-params"), filter(t, names, "llvm-cxxfilt-19", "--no-params")
	for i, name := range names {
		got, ok := Readable(name)
		require.True(t, ok, name)
		require.NotContains(t, got, "?", name)
		unread := gnu[i] == name && llvm[i] == name
		// llvm-cxxfilt starts a local name with the return type of the function around it.
		afterReturnType := strings.HasPrefix(name, "_ZZ") && strings.HasSuffix(shortened(llvm[i]), " "+got)
		if !unread && !afterReturnType && !sameCpp(got, gnu[i]) && !sameCpp(got, llvm[i]) {
			t.Logf("%s\n    got %s\n    GNU %s\n   LLVM %s", name, got, shortened(gnu[i]), shortened(llvm[i]))
			unlike = append(unlike, got)
		}
	}
	slices.Sort(unlike)
	return slices.Compact(unlike)
}

func cppLibraries(t *testing.T) []string {
	testbed.NeedTool(t, "clang-19") // llvm-19 comes without its library
	return mangledFunctions(t, "-D",
		strings.TrimSpace(testbed.Run(t, "g++", "-print-file-name=libstdc++.so")),
		strings.TrimSpace(testbed.Run(t, "llvm-config-19", "--libdir"))+"/libclang-cpp.so.19.1")
}

func TestNamesInCppLibrariesAgreeWithCxxfilt(t *testing.T) {
	names := cppLibraries(t)
	require.Greater(t, len(names), 20000)
	assert.Empty(t, unlikeCppTools(t, names))
}

func TestEveryKindOfCppNameAgreesWithCxxfilt(t *testing.T) {
	for _, compiler := range []string{"g++", "clang++-19"} {
		t.Run(compiler, func(t *testing.T) {
			names := mangledFunctions(t, compile(t, compiler+" -std=c++20 -w -c testdata/names.cc"))
			require.Greater(t, len(names), 400)
			assert.Subset(t, []string{
				// The tools print the template's arguments, and the source has its parameters.
				"shop::Any::operator T", "shop::Any::operator T*",
				// c++filt names these after the last class that it read, and llvm-cxxfilt gives them no name.
				"shop::local::{lambda#3}::{lambda#3}", "shop::local::{lambda#3}::~{lambda#3}",
				// c++filt leaves a stray const here, and llvm-cxxfilt leaves out the argument.
				"shop::Members::defaulted::{default arg#1}::{lambda#1}::operator()",
			}, unlikeCppTools(t, names))
		})
	}
}

// The libraries have few conversion operators. So this gives their functions a
// local class, which converts to one of the types that the function's name mentions.
func TestReferencesToEarlierTypesAgreeWithCxxfilt(t *testing.T) {
	var names []string
	for i, function := range cppLibraries(t) {
		if i%3 == 0 && strings.HasPrefix(function, "_ZN") {
			names = append(names, "_ZZ"+function[len("_Z"):]+"EN1Lcv"+substitution(i/3%12)+"Ev")
		}
	}
	gnu, llvm := filter(t, names, "c++filt", "--no-params"), filter(t, names, "llvm-cxxfilt-19", "--no-params")
	dependent, compared := regexp.MustCompile(`\bT\b|\.\.\.[)\]]`), 0
	for i, name := range names {
		got, ok := Readable(name)
		require.True(t, ok, name)
		_, got, _ = strings.Cut(got, "::L::")
		_, byGNU, read := strings.Cut(gnu[i], "::L::")
		_, byLLVM, _ := strings.Cut(llvm[i], "::L::")
		ambiguous := strings.Contains(got, "?") && strings.Contains(name, "sr")
		if read && !ambiguous && !dependent.MatchString(got) {
			compared++
			assert.True(t, sameCpp(got, byGNU) || sameCpp(got, byLLVM), "%s: %s, not %s", name, got, byGNU)
		}
	}
	assert.Greater(t, compared, 2000)
}

func TestRustNamesAgreeWithItsBacktraces(t *testing.T) {
	t.Setenv("RUSTC_BOOTSTRAP", "1") // for the standard library's demangler, and to ask for the legacy mangling
	demangler := compile(t, "rustc testdata/demangle.rs")
	sysroot := strings.TrimSpace(testbed.Run(t, "rustc", "--print", "sysroot"))
	var compiler []string
	for _, dir := range []string{"/lib", "/lib/*-linux-gnu"} { // rustup's place, and Debian's
		found, err := filepath.Glob(sysroot + dir + "/librustc_driver-*.so")
		require.NoError(t, err)
		compiler = append(compiler, found...)
	}
	require.NotEmpty(t, compiler)
	const build = "rustc --edition=2021 --emit=obj testdata/names.rs -Zunstable-options -Csymbol-mangling-version="
	isCpp := func(name string) bool { return name[1] == 'Z' && !strings.Contains(name, "17h") }
	for source, names := range map[string][]string{
		"legacy":       mangledFunctions(t, compile(t, build+"legacy")),
		"v0":           mangledFunctions(t, compile(t, build+"v0")),
		"the compiler": slices.DeleteFunc(mangledFunctions(t, "-D", compiler[0]), isCpp),
	} {
		require.Greater(t, len(names), 200, source)
		for i, want := range filter(t, names, demangler) {
			if len(want) > maxReadable {
				want = strings.ToValidUTF8(want[:maxReadable-len("…")], "") + "…"
			}
			got, _ := Readable(names[i])
			require.Equal(t, want, got, names[i])
		}
	}
}
