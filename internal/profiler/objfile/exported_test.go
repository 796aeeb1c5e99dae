package objfile

import (
	"bytes"
	"debug/elf"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func exporting(t testing.TB, style string) []byte {
	data, err := os.ReadFile(testbed.Stacks(t, "gcc", "-rdynamic", "-Wl,--hash-style="+style))
	require.NoError(t, err)
	return data
}

func TestExportedSymbolsAgreeWithDebugELF(t *testing.T) {
	needLinux(t)
	for _, style := range []string{"gnu", "sysv"} {
		data := exporting(t, style)
		oracle, err := elf.NewFile(bytes.NewReader(data))
		require.NoError(t, err)
		symbols, err := oracle.DynamicSymbols()
		require.NoError(t, err)
		require.Greater(t, len(symbols), 20)
		file, err := ReadELF(bytes.NewReader(data), uint64(len(data)))
		require.NoError(t, err)
		for _, s := range append(symbols, elf.Symbol{Name: "absent"}) {
			want := Symbol{s.Value, s.Size}
			if s.Section == elf.SHN_UNDEF {
				want = Symbol{}
			}
			got, err := file.Exported(s.Name)
			assert.NoError(t, err)
			assert.Equal(t, want, got, style+s.Name)
		}
	}
}

func FuzzExported(f *testing.F) {
	f.Add(exporting(f, "gnu"))
	f.Add(exporting(f, "sysv"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := ReadELF(bytes.NewReader(data), uint64(len(data))); err == nil {
			if _, err := file.Exported("descend"); err != nil {
				require.ErrorIs(t, err, ErrMalformed)
			}
		}
	})
}
