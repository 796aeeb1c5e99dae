//go:build linux && (amd64 || arm64)

package cost

import (
	"math"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// sideBandRecords counts a command's forks, execs, exits and mappings. Mappings of
// data make no record for the agent, but the kernel does most of the work before it knows that.
func sideBandRecords(b *testing.B, command string) (total float64) {
	file := b.TempDir() + "/perf.data"
	testbed.Run(b, "perf", "record", "--no-buildid", "--synth=no", "--data", "-e", "dummy", "-o", file, "sh", "-c", command)
	counts := testbed.Run(b, "perf", "report", "--stats", "-i", file)
	for _, match := range regexp.MustCompile(`(?:MMAP2|COMM|FORK|EXIT) events:\s+(\d+)`).FindAllStringSubmatch(counts, -1) {
		n, err := strconv.ParseFloat(match[1], 64)
		require.NoError(b, err)
		total += n
	}
	require.Positive(b, total)
	return total
}

// sideBandRecordTime is what the agent's events add to the mapping of code. The
// kernel charges it to the process that maps, so no account of the agent shows it.
func sideBandRecordTime(b *testing.B) time.Duration {
	file, err := os.Open(python)
	require.NoError(b, err)
	defer file.Close()
	waiter, err := perf.NewWaiter()
	require.NoError(b, err)
	defer waiter.Close()
	const mappings = 1000
	timeMappings := func() float64 {
		start := time.Now()
		for range mappings {
			code, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_EXEC, unix.MAP_PRIVATE)
			if err != nil || unix.Munmap(code) != nil {
				b.Fatal("cannot map code", err)
			}
		}
		return float64(time.Since(start) / mappings)
	}
	var added series
	for range 51 {
		alone := timeMappings()
		events := perf.NewEvents(perf.Options{Root: "/", RingBytes: 256 << 10, Waiter: waiter})
		require.NoError(b, events.FollowCPUs())
		added = append(added, timeMappings()-alone)
		events.Close()
		require.NotNil(b, events.Next(math.MaxUint64))
	}
	return time.Duration(added.median())
}
