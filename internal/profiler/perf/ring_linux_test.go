package perf

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

func newTestRing(position uint64) *ring {
	return &ring{control: &unix.PerfEventMmapPage{Data_head: position, Data_tail: position}, data: make([]byte, 16<<10)}
}

func (r *ring) write(record Record) {
	for _, b := range encodeMap(record) {
		r.data[r.control.Data_head%uint64(len(r.data))] = b
		r.control.Data_head++
	}
}

func TestRecordsReadBackAcrossTheEndOfTheRing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newTestRing(16<<10 - 8*rapid.Uint64Range(0, 100).Draw(t, "room"))
		for range 3 {
			want := rapid.SliceOfN(mapRecords, 1, 10).Draw(t, "records")
			for _, record := range want {
				r.write(record)
			}
			require.Equal(t, want, r.read(nil))
		}
	})
}

func TestARingWithNoRoomForARecordIsAGap(t *testing.T) {
	r := newTestRing(0)
	for time := range uint64(4) {
		r.write(Record{PID: 1, Time: time, Name: strings.Repeat("x", 3500)})
	}
	records := r.read(nil)
	require.Len(t, records, 5)
	require.Equal(t, Gap, records[4].Kind)
	require.EqualValues(t, 3, records[4].Time)
	require.Greater(t, records[4].Until, records[4].Time)
}
