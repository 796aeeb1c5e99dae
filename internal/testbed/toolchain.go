package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	cLibrary       = "the C library's headers"
	staticCLibrary = "the static C library"
	cxxLibrary     = "the C++ library's headers"
)

// A probe is the smallest program of a language, and what a compiler lacks if it cannot build that.
type probe struct{ file, source, lack string }

var (
	probeC   = probe{"probe.c", "#include <stdio.h>\nint main(void) { return 0; }\n", cLibrary}
	probeCxx = probe{"probe.cc", "#include <vector>\nint main() {}\n", cxxLibrary}
	probes   = map[string]probe{
		"gcc": probeC, "clang-19": probeC, "musl-gcc": probeC, "g++": probeCxx, "clang++-19": probeCxx,
		"rustc": {"probe.rs", "fn main() {}\n", "gcc"},
	}
)

// needToolchain calls Lacks if a compiler lacks its headers, or a library or linker that its arguments ask for.
// It builds none of the test's sources, so an error in those is never taken for a lack. Other tools pass.
func needToolchain(t testing.TB, compiler string, arguments ...string) {
	t.Helper()
	p, isCompiler := probes[compiler]
	if !isCompiler {
		return
	}
	NeedTool(t, compiler)
	dir := t.TempDir()
	source := filepath.Join(dir, p.file)
	require.NoError(t, os.WriteFile(source, []byte(p.source), 0o600))
	builds := func(flags ...string) bool {
		return exec.Command(compiler, append(flags, "-o", filepath.Join(dir, "probe"), source)...).Run() == nil
	}
	if !builds() {
		Lacks(t, p.lack)
	}
	for _, flag := range arguments {
		if linker, ok := strings.CutPrefix(flag, "-fuse-ld="); ok && !builds(flag) {
			Lacks(t, "ld."+linker)
		}
		if strings.HasPrefix(flag, "-static") && !builds(flag) {
			Lacks(t, staticCLibrary)
		}
	}
}
