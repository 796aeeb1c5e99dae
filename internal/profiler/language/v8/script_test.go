//go:build linux && (amd64 || arm64)

package v8

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// scan reads a text in pieces of a size.
func scan(text string, piece int) *script {
	rest := utf16.Encode([]rune(text))
	var counter lineCounter
	s := &script{firstLine: 1}
	s.methods, s.classes = findMethods(func() []uint16 {
		next := rest[:min(piece, len(rest))]
		rest = rest[len(next):]
		counter.take(next)
		return next
	})
	s.lines = counter.index
	return s
}

func TestLinesAndClassesOfNodesOwnScriptsAgreeWithTypeScriptsParser(t *testing.T) {
	testbed.NeedTool(t, "node")
	testbed.NeedTool(t, "tsc")
	compiler, err := exec.LookPath("tsc")
	require.NoError(t, err)
	compiler, err = filepath.EvalSymlinks(compiler)
	require.NoError(t, err)
	out, err := exec.Command("node", "testdata/methods.js", filepath.Join(compiler, "../../lib/typescript.js")).Output()
	require.NoError(t, err)
	var scripts []struct {
		Name, Text string
		Lines      []int32
		Methods    map[int32]string
	}
	require.NoError(t, json.Unmarshal(out, &scripts))
	methods := 0
	for _, want := range scripts {
		s := scan(want.Text, 1000)
		for i, start := range want.Lines[1:] {
			if s.line(start-1) != uint32(i+1) || s.line(start) != uint32(i+2) {
				require.Failf(t, "a line is wrong", "%s:%d", want.Name, i+2)
			}
		}
		for position, class := range want.Methods {
			require.Equal(t, class, s.classAt(position), "%s:%d", want.Name, s.line(position))
		}
		methods += len(want.Methods)
	}
	assert.Greater(t, methods, 1000)
}

// In each of these, the method's parameter is named "here".
var classCases = map[string]string{
	"class A { m(here) {} }":                                          "A",
	"class A extends mixin(class B { n() {} }) { m(here) {} }":        "A",
	"class A extends mixin(class B { m(here) {} }) {}":                "B",
	"const Größe = class { static async *m(here) {} }":                "Größe",
	"x = class extends Base { #m(here) {} }":                          "x",
	"export default class { m(here) {} }":                             "",
	"class A { handler = (here) => {} }":                              "A",
	"class A { m() { return { n(here) {} } } }":                       "",
	"class A { class() {} m(here) {} }":                               "A",
	"x = { class: 1, m(here) {} }; x.class = 2":                       "",
	"class A { n() { return /[/}]\\/{/.test('}\\'') } m(here) {} }":   "A",
	"class A { n() { if (x) /}/.test(y); return a / 2 } m(here) {} }": "A",
	"class A { n() { return i++ / (2 / j) } m(here) {} }":             "A",
	"class A { n() { return `}${`${{}.x}}`}\\`` } m(here) {} }":       "A",
	"class /* } */ A { // }\r m(here) {} }":                           "A",
	"class A { m(here) {} } }":                                        "",
	"class A { m(here) {}":                                            "",
}

func TestAMethodHasTheClassThatItIsDirectlyIn(t *testing.T) {
	for text, class := range classCases {
		before, _, _ := strings.Cut(text, "(here)")
		position := len(utf16.Encode([]rune(before)))
		assert.Equal(t, class, scan(text, 3).classAt(int32(position)), text)
	}
}

func TestEveryKindOfLineEndCounts(t *testing.T) {
	s := scan("a\nb\r\nc\rd\u2028e\u2029f", 1)
	for line, position := range []int32{0, 2, 5, 7, 9, 11} {
		assert.Equal(t, uint32(line+1), s.line(position))
	}
}

func checkScan(t require.TestingT, text string) {
	whole, pieces := scan(text, len(text)+1), scan(text, 1)
	require.Equal(t, whole, pieces)
	require.True(t, slices.IsSortedFunc(whole.methods, func(a, b method) int { return int(a.position - b.position) }))
	characters := utf16.Encode([]rune(text))
	for _, m := range whole.methods {
		require.Equal(t, uint16('('), characters[m.position])
		require.NotEmpty(t, whole.classAt(m.position))
	}
}

func TestAScanDoesNotDependOnItsPieces(t *testing.T) {
	tokens := rapid.SampledFrom([]string{"class ", "A", " extends ", "=", "{", "}", "(", ")", "[", "]", "/", "*", "`", "${", "'", "\\", "\r", "\n", ".", "+", "if"})
	rapid.Check(t, func(t *rapid.T) { checkScan(t, strings.Join(rapid.SliceOf(tokens).Draw(t, "tokens"), "")) })
}

func FuzzScript(f *testing.F) {
	for text := range classCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { checkScan(t, text) })
}
