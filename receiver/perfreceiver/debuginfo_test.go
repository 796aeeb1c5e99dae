//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestAnInlinedMethodHasItsNamesAndLines(t *testing.T) {
	top, dir := testbed.NewCgroup(t), t.TempDir()
	source, program := filepath.Join(dir, "shop.cc"), filepath.Join(dir, "shop")
	require.NoError(t, os.WriteFile(source, []byte(`#include <time.h>
template <class T> struct Cart {
  __attribute__((always_inline)) void fill() { for (volatile T i = 0; i < 1000000; i = i + 1) {} }
};
int main() {
  while (clock() < CLOCKS_PER_SEC / 4)
    Cart<long>().fill();
}`), 0o600))
	testbed.Run(t, "g++", "-O2", "-g", "-o", program, source)
	testbed.SplitDebug(t, program, filepath.Join(dir, ".debug/shop.debug"))
	a := startAgent(t, top)
	top.Run(program)
	samples := a.finish()

	assertMostlyIn(t, samples, "Cart::fill")
	s := samples.In("Cart::fill")[0]
	i := slices.Index(s.Functions, "Cart::fill")
	inner, outer := s.Frames[i], s.Frames[i+1]
	assert.Equal(t, []any{"_ZN4CartIlE4fillEv", source, int64(3), true}, []any{inner.SystemName, inner.Source, inner.Line, inner.Inlined})
	assert.Equal(t, []any{"main", source, int64(7), false}, []any{s.Functions[i+1], outer.Source, outer.Line, outer.Inlined})
}

func TestADebugFileNamesOnlyTheFramesOfItsOwnRoot(t *testing.T) {
	top, launcher := testbed.NewCgroup(t), testbed.CWorkload(t, "launcher")
	program, owner, other := testbed.CWorkload(t, "own_loop", "-g", "-static", "-DSTATIC"), t.TempDir(), t.TempDir()
	id := testbed.BuildID(t, program)
	testbed.SplitDebug(t, program, owner+"/usr/lib/debug/.build-id/"+id[:2]+"/"+id[2:]+".debug")
	a := startAgent(t, top, func(c *Config) { c.CollectionInterval = maxInterval })
	// One inode in both roots, as in containers of one image.
	require.NoError(t, os.Link(program, owner+"/server"))
	require.NoError(t, os.Link(program, other+"/server"))
	top.Child("owner").Start(launcher, "chroot", owner, "exec", "/server", "spin", "300", "wait").Waiting()
	top.Child("other").Start(launcher, "chroot", other, "exec", "/server", "spin", "300", "wait").Waiting()
	samples := a.finish()

	assertMostlyIn(t, samples.Of(top.Path+"/owner"), "own_loop")
	assertMostlyIn(t, samples.Of(top.Path+"/other"), "server+0x*")
	assert.Empty(t, samples.Of(top.Path+"/other").In("own_loop"))
}

func TestNamesArriveFromDebuginfod(t *testing.T) {
	top, program, served := testbed.NewCgroup(t), testbed.CWorkload(t, "far_loop", "-g"), t.TempDir()
	testbed.SplitDebug(t, program, served+"/far_loop.debug")
	server := testbed.Debuginfod(t, served, testbed.BuildID(t, program))
	a := startAgent(t, top, func(c *Config) { c.Debuginfod.Servers, c.Debuginfod.Directory = []string{server}, t.TempDir() })
	top.Start(program, "spin", "600000")
	testbed.WaitFor(t, "a name", func() bool { return len(a.delivered().In("far_loop")) > 0 })
	samples := a.finish()

	assert.NotEmpty(t, samples.In("far_loop+0x*"), "the first interval does not wait for the download")
	assert.Equal(t, "workload.c", filepath.Base(frameOf(t, samples, "far_loop").Source))
	assert.Positive(t, a.count("debuginfod_downloads"))
}
