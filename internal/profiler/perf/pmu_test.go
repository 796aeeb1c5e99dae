package perf

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf/event"
)

// hybridMachine has two kinds of core, as Intel's have from Alder Lake.
func hybridMachine(t *testing.T) string {
	root := t.TempDir()
	for name, text := range map[string]string{
		"cpu_core/type": "4", "cpu_core/cpus": "0-3,6", "cpu_core/format/event": "config:0-7,32-35", "cpu_core/format/umask": "config:8-15",
		"cpu_core/format/inv": "config:23", "cpu_core/format/ldlat": "config1:0-15", "cpu_core/events/mem-loads": "event=0xcd,umask=0x1,ldlat=3",
		"cpu_atom/type": "10", "cpu_atom/cpus": "8-9", "cpu_atom/format/event": "config:0-7", "cpu_atom/format/umask": "config:8-15",
		"uncore_imc/type": "20", "uncore_imc/cpumask": "0",
	} {
		file := filepath.Join(root, "sys/bus/event_source/devices", name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, []byte(text+"\n"), 0o600))
	}
	return root
}

func TestEachKindOfCoreGetsItsOwnEncoding(t *testing.T) {
	root, core, atom := hybridMachine(t), []int{0, 1, 2, 3, 6}, []int{8, 9}
	for text, want := range map[string][]encoding{
		"instructions":                {{0, [3]uint64{10<<32 | 1}, atom}, {0, [3]uint64{4<<32 | 1}, core}, {0, [3]uint64{1}, nil}},
		"LLC-loads":                   {{3, [3]uint64{10<<32 | 2}, atom}, {3, [3]uint64{4<<32 | 2}, core}, {3, [3]uint64{2}, nil}},
		"r01c2":                       {{10, [3]uint64{0x1c2}, atom}, {4, [3]uint64{0x1c2}, core}, {4, [3]uint64{0x1c2}, nil}},
		"cpu/event=0x3c,umask=2/":     {{10, [3]uint64{0x23c}, atom}, {4, [3]uint64{0x23c}, core}},
		"cpu/mem-loads,ldlat=30/":     {{4, [3]uint64{0x1cd, 30}, core}},
		"cpu_core/event=0x28f,inv/":   {{4, [3]uint64{2<<32 | 1<<23 | 0x8f}, core}},
		"cpu_atom/r1a8,config2=0x10/": {{10, [3]uint64{0x1a8, 0, 0x10}, atom}},
		"faults":                      {{1, [3]uint64{2}, nil}},
	} {
		e, err := event.Parse(text)
		require.NoError(t, err)
		encodings, err := encode(root, e)
		require.NoError(t, err, text)
		assert.Equal(t, want, encodings, text)
	}
	for text, want := range map[string]string{
		"ibs_op/cnt_ctl/":       "there is no PMU named ibs_op",
		"cpu_atom/mem-loads/":   "the PMU cpu_atom has no event or field named mem-loads",
		"cpu_atom/event=0x100/": "the field has only 8 bits",
		"uncore_imc/config=1/":  "belong to no cgroup",
	} {
		e, err := event.Parse(text)
		require.NoError(t, err)
		_, err = encode(root, e)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestAFieldChangesItsOwnBitsAndNoOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		low := rapid.IntRange(0, 63).Draw(t, "low")
		high, before := rapid.IntRange(low, 63).Draw(t, "high"), rapid.Uint64().Draw(t, "before")
		mask := ^uint64(0) >> (63 - high + low)
		value, e := rapid.Uint64().Draw(t, "value")&mask, encoding{config: [3]uint64{0, before}}
		require.NoError(t, e.set(fmt.Sprintf("config1:%d-%d", low, high), value))
		require.Equal(t, [3]uint64{0, before&^(mask<<low) | value<<low}, e.config)
	})
}

func FuzzFormat(f *testing.F) {
	f.Add("config:0-7,32-35", uint64(0x28f))
	f.Fuzz(func(t *testing.T, format string, value uint64) {
		if e := (encoding{}); e.set(format, value) == nil {
			require.Equal(t, value == 0, e.config == [3]uint64{})
		}
	})
}
