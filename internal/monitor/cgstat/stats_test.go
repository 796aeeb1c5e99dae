package cgstat

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The same cgroup, as each version shows it.
var (
	v2Files = map[string]string{
		"cpu.stat": "usage_usec 3000000\nuser_usec 2000000\nsystem_usec 1000000\nnr_periods 40\nnr_throttled 7\nthrottled_usec 250000\n", "cpu.max": "150000 100000\n",
		"memory.current": "9000\n", "memory.stat": "anon_thp 1\nanon 4000\ninactive_file 2000\n", "memory.swap.current": "500\n", "memory.max": "10000\n",
		"memory.events": "oom 3\noom_kill 2\n", "pids.current": "5\n", "pids.max": "max\n",
		"io.stat": "7:0 8:0 rbytes=10 wbytes=20 rios=1 wios=2 dbytes=0 dios=0\n253:0\n8:16 rbytes=0 wbytes=0 rios=0 wios=0\n",
	}
	v1Files = map[string]string{
		"cpuacct.usage": "3000000000\n", "cpuacct.stat": "user 200\nsystem 100\n", "cpu.stat": "nr_periods 40\nnr_throttled 7\nthrottled_time 250000000\n",
		"cpu.cfs_quota_us": "150000\n", "cpu.cfs_period_us": "100000\n", "memory.usage_in_bytes": "9000\n", "memory.limit_in_bytes": "10000\n",
		"memory.stat": "rss 1\ntotal_rss 4000\ntotal_rss_huge 1\ntotal_swap 500\ntotal_inactive_file 2000\n", "memory.oom_control": "oom_kill_disable 0\noom_kill 2\n",
		"pids.current": "5\n", "pids.max": "max\n",
		"blkio.throttle.io_service_bytes_recursive": "8:16 Read 0\n8:0 Read 10\n8:0 Write 20\n8:0 Total 30\nTotal 30\n",
		"blkio.throttle.io_serviced_recursive":      "8:0 Read 1\n8:0 Write 2\n8:0 Sync 3\nTotal 3\n",
	}
)

func read(texts map[string]string, v1 bool) (s Stats) {
	file := func(name string) []byte {
		if text, ok := texts[name]; ok {
			return []byte(text)
		}
		return nil
	}
	if !v1 {
		s.readV2(file, []byte("cpu io memory pids\n"))
		s.readPressure(file)
		return s
	}
	for _, controller := range v1Controllers {
		controller.read(&s, file)
	}
	return s
}

func known(s Stats) map[Field]float64 {
	values := map[Field]float64{}
	for f := range Fields {
		if value, ok := s.Get(f); ok {
			values[f] = value
		}
	}
	return values
}

func TestBothVersionsGiveTheSameFigures(t *testing.T) {
	want := map[Field]float64{
		CPUTotal: 3, CPUUser: 2, CPUSystem: 1, CPULimit: 1.5, CPUPeriods: 40, ThrottledPeriods: 7, ThrottledTime: 0.25,
		MemoryUsage: 9000, MemoryWorkingSet: 7000, MemoryRSS: 4000, MemorySwap: 500, MemoryLimit: 10000, OOMKills: 2, Pids: 5,
	}
	for _, s := range []Stats{read(v2Files, false), read(v1Files, true)} {
		assert.Equal(t, want, known(s))
		assert.Equal(t, []Disk{{"8:0", [2]float64{10, 20}, [2]float64{1, 2}}}, s.Disks)
	}
}

func TestAMissingFileCostsItsOwnFiguresAlone(t *testing.T) {
	for v1, files := range map[bool]map[string]string{false: v2Files, true: v1Files} {
		whole := read(files, v1)
		for name := range files {
			rest := maps.Clone(files)
			delete(rest, name)
			s := read(rest, v1)
			assert.Subset(t, known(whole), known(s), "without %s, nothing turns to zero", name)
			assert.Subset(t, whole.Disks, s.Disks, name)
			assert.GreaterOrEqual(t, len(known(s)), len(known(whole))-6, name)
		}
	}
	assert.Empty(t, known(read(map[string]string{"cpu.cfs_quota_us": "-1\n", "memory.limit_in_bytes": "9223372036854771712\n", "cpu.stat": "nr_periods 0\n"}, true)))
	assert.Equal(t, map[Field]float64{CPUSome: 1.5}, known(read(map[string]string{"cpu.max": "max 100000\n", "cpu.pressure": "some avg10=0.00 total=1500000\n"}, false)))
}

func TestPeriodsThatTheKernelPrintsAsNegativeGoOnRising(t *testing.T) {
	for v1, files := range map[bool]map[string]string{false: maps.Clone(v2Files), true: maps.Clone(v1Files)} {
		files["cpu.stat"] = "nr_periods -1\nnr_throttled -2147483648\n"
		assert.Subset(t, known(read(files, v1)), map[Field]float64{CPUPeriods: 4294967295, ThrottledPeriods: 2147483648})
	}
}

func TestEveryDiskIsListedOrCounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		written := rapid.SliceOfN(rapid.Uint64Range(1, 1<<53), 0, 2*MaxDisks).Draw(t, "written")
		for minor, n := range written {
			fmt.Fprintf(&text, "8:%d rbytes=0 wbytes=%d rios=0 wios=1\n", minor, n)
		}
		s := read(map[string]string{"io.stat": text.String()}, false)
		require.Equal(t, len(written), len(s.Disks)+s.DisksDropped)
		for i, d := range s.Disks {
			require.Equal(t, written[i], uint64(d.Bytes[1]))
		}
	})
}

func TestADiskPastTheLimitIsCountedOnceOnV1(t *testing.T) {
	var text strings.Builder
	for minor := range MaxDisks + 3 {
		fmt.Fprintf(&text, "8:%[1]d Read 1\n8:%[1]d Write 2\n8:%[1]d Sync 3\n8:%[1]d Async 0\n8:%[1]d Discard 0\n8:%[1]d Total 3\n", minor)
	}
	s := read(map[string]string{"blkio.throttle.io_service_bytes_recursive": text.String(), "blkio.throttle.io_serviced_recursive": text.String()}, true)
	assert.Equal(t, []int{MaxDisks, 3}, []int{len(s.Disks), s.DisksDropped})
}

func FuzzFiles(f *testing.F) {
	f.Add(v2Files["io.stat"] + v2Files["cpu.stat"] + v1Files["blkio.throttle.io_serviced_recursive"])
	f.Add("150000 0\n")
	f.Fuzz(func(t *testing.T, text string) {
		for v1, files := range map[bool]map[string]string{false: maps.Clone(v2Files), true: maps.Clone(v1Files)} {
			for name := range files {
				files[name] = text
			}
			for _, value := range known(read(files, v1)) {
				require.True(t, value >= 0 && value <= 1<<64)
			}
		}
	})
}
