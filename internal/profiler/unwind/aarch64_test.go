//go:build linux && (amd64 || arm64)

package unwind

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind/cfi"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestWhatIsInferredFromARM64CodeAgreesWithTheCompilersRules(t *testing.T) {
	compiler := "aarch64-linux-gnu-gcc"
	if runtime.GOARCH == "arm64" {
		compiler = "gcc"
	}
	file := open(t, strings.TrimSpace(testbed.Run(t, compiler, "-print-file-name=libc.so.6")))
	source, err := newSource(&arm64, file, nil, 64<<20)
	require.NoError(t, err)
	text := file.Sections[slices.IndexFunc(file.Sections, func(s objfile.Section) bool { return s.Name == ".text" })]
	code, err := file.Bytes(text.Offset, text.Size, text.Size)
	require.NoError(t, err)
	linkOf := func(s *step) (place cfi.Recipe) {
		if i := slices.IndexFunc(s.saved, func(r saved) bool { return r.register == arm64.link }); i >= 0 {
			place = s.saved[i].Recipe
		}
		return place
	}

	var agreed, differed, unknown int
	for offset := uint64(4); offset < text.Size; offset += 4 * 23 {
		const nop = 0xd503201f
		if binary.LittleEndian.Uint32(code[offset:]) == nop {
			continue // padding never runs
		}
		address := text.Address + offset
		at := site{address, instructionARM64(binary.LittleEndian.Uint32(code[offset-4:])).is(0xfc000000, 0x94000000)}
		if at.inCall {
			at.address--
		}
		span, err := source.read(file.ELF, at)
		require.NoError(t, err)
		want := span.find(at.address).(*step)
		if want.method != byRule || want.cfa.How != cfi.InRegister || want.cfa.Register != arm64.sp {
			continue
		}
		got, err := arm64.readToReturn(codeInFile(file.ELF), address, at.inCall)
		require.NoError(t, err)
		switch {
		case got == nil || got == framePointerStep:
			unknown++
		// A compiler may say late that the link register is saved, or early that it is restored.
		case got.cfa == want.cfa && (linkOf(got) == linkOf(want) || !at.inCall):
			agreed++
		default:
			differed++
		}
	}
	t.Logf("%d agree, %d differ, %d unknown", agreed, differed, unknown)
	assert.Less(t, differed, agreed/200)
	assert.Less(t, unknown, agreed/10)
}

func TestAnyBytesCanBeReadAsARM64Code(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		code := rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(t, "code")
		e := &objfile.ELF{ReaderAt: bytes.NewReader(code), Size: uint64(len(code)), Segments: []objfile.Segment{{Type: elf.PT_LOAD, Size: 1 << 20}}}
		s, err := arm64.readToReturn(codeInFile(e), 0, false)
		require.NoError(t, err)
		require.True(t, s == nil || s.cfa.Offset >= 0)
	})
}
