package symbolize

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
)

func roomy() *cache.Cache { return cache.New(cache.Within(32 << 20)) }

const kernelSymbols = `0000000000000000 A fixed_percpu_data
ffffffff81000000 T startup_64
ffffffff81000000 T _stext
ffffffff81000ff0 T __pfx_vfs_read
ffffffff81001000 T __sched_text_start
ffffffff81001000 T vfs_read
ffffffff81001800 t _RNvNtCs1234_6kernel5print11call_printk
ffffffff81002000 T _etext
ffffffff82000000 D jiffies
ffffffffc0100100 t ovl_open	[overlay]
ffffffffc0100000 t ovl_read	[overlay]
ffffffffc0400000 t bpf_prog_6deef7357e7b4530_filter	[bpf]
`

func TestKernelAddressesAreNamedAndNeverAfterANeighbour(t *testing.T) {
	proc := t.TempDir()
	write := func(symbols, modules string) {
		require.NoError(t, os.WriteFile(proc+"/kallsyms", []byte(symbols), 0o600))
		require.NoError(t, os.WriteFile(proc+"/modules", []byte(modules), 0o600))
	}
	const overlay = "overlay 8192 1 - Live 0xffffffffc0100000\n"
	write(kernelSymbols, overlay)
	s := New(proc, roomy())
	s.ProgramSizes = func() map[uint64]uint64 { return map[uint64]uint64{0xffffffffc0400000: 0x40} }
	for address, want := range map[uint64]KernelSymbol{
		0xffffffff81000001: {"startup_64", KernelImage, 1},
		0xffffffff81001234: {"vfs_read", KernelImage, 0x1234},
		0xffffffff81001801: {"kernel::print::call_printk", KernelImage, 0x1801},
		0xffffffffc0100104: {"ovl_open", "[overlay]", 0x104},
		0xffffffffc0400008: {"bpf_prog_6deef7357e7b4530_filter", KernelBPF, 8},
		0xffffffffc0400040: {Module: KernelImage},
		0x1000:             {Module: KernelImage},
		0xffffffff81002001: {Module: KernelImage},
		0xffffffffc0200000: {Module: KernelImage},
	} {
		symbols, err := s.Kernel([]uint64{address})
		require.NoError(t, err)
		assert.Equal(t, want, symbols[0], "%#x", address)
	}

	write(strings.NewReplacer("overlay", "xfs", "ovl_", "xfs_").Replace(kernelSymbols), strings.Replace(overlay, "overlay", "xfs", 1))
	symbols, err := s.Kernel([]uint64{0xffffffffc0100104})
	require.NoError(t, err)
	assert.Equal(t, KernelSymbol{"xfs_open", "[xfs]", 0x104}, symbols[0], "another module took its place")
}

func TestHiddenAddressesAreReported(t *testing.T) {
	_, err := parseKallsyms(strings.NewReader("0000000000000000 T _stext\n0000000000000000 T vfs_read\n"), nil)
	assert.ErrorIs(t, err, ErrKernelHidden)
}

func TestKernelSymbolsMayComeInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := []string{"1 D _stext", "ffff D _etext"}
		starts := rapid.SliceOfNDistinct(rapid.Uint64Range(1, 1000), 1, 300, rapid.ID).Draw(t, "starts")
		for _, start := range starts {
			lines = append(lines, fmt.Sprintf("%016x t f%d", 16*start, start))
		}
		lines = rapid.Permutation(lines).Draw(t, "order")
		slices.Sort(lines[:rapid.IntRange(0, len(lines)).Draw(t, "in order")])
		k, err := parseKallsyms(strings.NewReader(strings.Join(lines, "\n")), nil)
		require.NoError(t, err)
		for _, start := range starts {
			require.Equal(t, fmt.Sprintf("f%d", start), k.lookup(16*start+15).Name)
		}
	})
}

func FuzzParseKallsyms(f *testing.F) {
	f.Add(kernelSymbols, "overlay 8192 1 - Live 0xffffffffc0100000", uint64(0xffffffffc0100104))
	f.Fuzz(func(t *testing.T, symbols, modules string, address uint64) {
		if k, err := parseKallsyms(strings.NewReader(symbols), parseModules(modules)); err == nil {
			require.Contains(t, symbols, k.lookup(address).Name)
		}
	})
}
