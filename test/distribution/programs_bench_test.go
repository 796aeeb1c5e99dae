//go:build linux && (amd64 || arm64)

package distribution

import (
	"bytes"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// largeProgram builds testdata/wanderer.c with 300,000 functions, each of which calls its argument.
func largeProgram(b *testing.B) string {
	const functions = 300000
	body := map[string]string{
		"amd64": "push %rbx\n.cfi_def_cfa_offset 16\ncall *%rdi\npop %rbx\nret",
		"arm64": "str x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset 30, -16\nblr x0\nldr x30, [sp], 16\nret",
	}[runtime.GOARCH]
	source := bytes.NewBufferString(".section .note.GNU-stack,\"\",%progbits\n.text\n")
	for i := range functions {
		fmt.Fprintf(source, ".p2align 4\n.globl %[1]s\n.type %[1]s,%%function\n%[1]s:\n.cfi_startproc\n%[2]s\n.cfi_endproc\n.size %[1]s,.-%[1]s\n", fmt.Sprint("stop_", i), body)
	}
	program := b.TempDir() + "/wanderer"
	require.NoError(b, os.WriteFile(program+".s", source.Bytes(), 0o600))
	testbed.Run(b, "gcc", "-O1", fmt.Sprint("-DFUNCTIONS=", functions), "-o", program, "testdata/wanderer.c", program+".s")
	return program
}

// BenchmarkLargePrograms runs builtin:local with many distinct large programs, whose every sample has new addresses.
func BenchmarkLargePrograms(b *testing.B) {
	testbed.NeedRoot(b)
	const programs = 24
	program := largeProgram(b)
	for _, cgroups := range []int{1, programs} {
		b.Run(fmt.Sprintf("%d-cgroups", cgroups), func(b *testing.B) {
			top, dir := testbed.NewCgroup(b), b.TempDir()
			var services []*testbed.Cgroup
			for i := range cgroups {
				services = append(services, top.Child(fmt.Sprintf("large-%d.service", i)))
			}
			for i := range programs {
				copied := fmt.Sprint(dir, "/wanderer-", i)
				testbed.Copy(b, program, copied)
				services[i%cgroups].Start(copied)
			}
			a := newAgent(b)
			measureAgent(b, a, fmt.Sprintf(`cgroups: {include: ["%s/**"]}`, top.Path))
			all := a.samples("")
			named := all.Where(func(s testbed.Sample) bool { return !strings.Contains(strings.Join(s.Functions, ";"), "wanderer-") })
			b.ReportMetric(100*float64(named.CPU())/float64(all.CPU()), "%named")
			b.ReportMetric(a.count("sampling_stride"), "stride")
		})
	}
}
