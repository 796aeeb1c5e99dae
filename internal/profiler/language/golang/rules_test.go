//go:build linux && (amd64 || arm64)

package golang

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// Whatever a Go program's tables hold, an address gets rules in order, or is said to be malformed.
func TestDamageToAGoProgramIsSurvived(t *testing.T) {
	data, err := os.ReadFile(testbed.GoWorkload(t))
	require.NoError(t, err)
	file, err := objfile.NewFile(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	table, text := file.Section(".gopclntab"), file.Section(".text")
	var read int
	rapid.Check(t, func(t *rapid.T) {
		stride := rapid.Uint64Range(50, 5000).Draw(t, "stride")
		for at := table.Offset + rapid.Uint64Range(72, table.Size).Draw(t, "from"); at < table.Offset+table.Size; at += stride {
			data[at] ^= 0xff
			defer func() { data[at] ^= 0xff }()
		}
		rules, err := (&program{}).OpenRules(file, 64<<20)
		if err != nil {
			require.ErrorIs(t, err, objfile.ErrMalformed)
			return
		}
		for address := text.Address; address < text.Address+text.Size; address += 10007 {
			if !rules.Covers(address) {
				continue
			}
			span, err := rules.Read(file.ELF, address)
			if err != nil {
				require.ErrorIs(t, err, objfile.ErrMalformed)
				continue
			}
			if span == nil {
				continue
			}
			read++
			require.True(t, slices.IsSortedFunc(span.Rows, func(a, b unwind.Row) int { return cmp.Compare(a.Start, b.Start) }))
			require.LessOrEqual(t, span.Rows[0].Start, address)
		}
	})
	require.Positive(t, read)
}
