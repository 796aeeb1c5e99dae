package main

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// module writes a module that has one test file in each package.
func module(t *testing.T, tests map[string]string) string {
	dir := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	}
	write("go.mod", "module m\n\ngo 1.26\n")
	for name, text := range tests {
		write(name+"/p_test.go", "package p\nimport \"testing\"\n"+text)
	}
	return dir
}

func runAll(dir string) (string, error) {
	var out strings.Builder
	err := run(dir, []string{"./..."}, []string{"-vet=off"}, &out)
	return out.String(), err
}

func TestSkipsAreListedFromTheCacheUntilTheToolIsInstalled(t *testing.T) {
	tools := t.TempDir()
	t.Setenv("PATH", tools+string(filepath.ListSeparator)+os.Getenv("PATH"))
	dir := module(t, map[string]string{"a": `import ("os"; "os/exec")
func TestLinks(t *testing.T) {
	t.Log("noise")
	if _, err := exec.LookPath("ld.rare"); err != nil {
		os.Getenv("TESTBED_TOOLS")
		t.Skip("this test needs ld.rare: apt install rare")
	}
}
func TestGuest(t *testing.T) { t.Run("hotplug", func(t *testing.T) { t.Skip("only in a guest") }) }`})

	for _, result := range []string{`\d\.\d+s`, `\(cached\)`} {
		out, err := runAll(dir)
		require.NoError(t, err)
		assert.Regexp(t, `^ok  \tm/a\t`+result+"\n\nSkipped", out)
		assert.Regexp(t, `only in a guest\s+TestGuest/`, out)
		assert.Regexp(t, `apt install rare\s+TestLinks\n`, out)
		assert.Regexp(t, `\n +1  ld.rare +apt install rare\n`, out)
		assert.NotContains(t, out, "noise")
	}

	require.NoError(t, os.WriteFile(filepath.Join(tools, "ld.rare"), nil, 0o700))
	out, err := runAll(dir)
	require.NoError(t, err)
	assert.NotContains(t, out, "rare")
}

func TestFailuresReadAsGoTestPrintsThem(t *testing.T) {
	for name, test := range map[string]string{
		"subtest": `func TestGood(t *testing.T) { t.Log("noise") }
func TestBad(t *testing.T) {
	t.Run("good", func(t *testing.T) {})
	t.Run("bad", func(t *testing.T) { t.Error("two\nlines") })
}`,
		"exit":    "import \"os\"\nfunc TestExit(t *testing.T) { println(\"last words\"); os.Exit(3) }",
		"compile": "func TestNothing(t *testing.T) { undefined() }",
	} {
		t.Run(name, func(t *testing.T) {
			dir := module(t, map[string]string{"a": test})
			plain := exec.Command("go", "test", "-vet=off", "./...")
			plain.Dir = dir
			want, err := plain.CombinedOutput()
			require.Error(t, err)

			got, err := runAll(dir)
			assert.Error(t, err)
			timeless := func(text string) string { return regexp.MustCompile(`\d\.\d+s`).ReplaceAllString(text, "") }
			assert.Equal(t, timeless(strings.TrimSuffix(string(want), "FAIL\n"))+"\nFAIL\n  m/a\n", timeless(got))
		})
	}
}

func TestPackagesThatCompileSoonestComeFirst(t *testing.T) {
	dir := module(t, map[string]string{"a": `import _ "net/http"`, "b": "", "c": `import _ "archive/zip"`, "test/distribution": ""})
	packages, err := lightestFirst(dir, []string{"./..."})
	require.NoError(t, err)
	assert.Equal(t, []string{"m/b", "m/c", "m/a", "m/test/distribution"}, packages)
}

func TestALongSilenceIsExplained(t *testing.T) {
	events, send := io.Pipe()
	printed, out := io.Pipe()
	done := make(chan error)
	go func() { done <- newReport(out, []string{"m/a", "m/b"}).follow(events, time.Millisecond) }()
	line, err := bufio.NewReader(printed).ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, "... compiling a; 2 packages to go\n", line)
	require.NoError(t, printed.Close())
	require.NoError(t, send.Close())
	assert.NoError(t, <-done)
}
