package perf

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAWakeUpDuringAReadLeadsToAnother(t *testing.T) {
	w, err := NewWaiter()
	require.NoError(t, err)
	defer w.Close()
	ring, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(ring)
	require.NoError(t, w.Add(ring))

	reads := 0
	require.NoError(t, w.Run(time.Hour, func() {
		if reads++; reads == 1000 {
			w.Interrupt()
		}
		_, err := unix.Write(ring, native.AppendUint64(nil, 1))
		require.NoError(t, err)
	}))
	require.Equal(t, 1000, reads)
}

func TestRingsAreReadWithNoWakeUpToo(t *testing.T) {
	w, err := NewWaiter()
	require.NoError(t, err)
	defer w.Close()
	reads, ended := make(chan struct{}, 1), make(chan error)
	go func() {
		ended <- w.Run(time.Millisecond, func() {
			select {
			case reads <- struct{}{}:
			default:
			}
		})
	}()
	for range 3 {
		<-reads
	}
	w.Interrupt()
	require.NoError(t, <-ended)
}

func TestTheFastestPaceThatHasBeenAskedForHoldsUntilItsTime(t *testing.T) {
	w, err := NewWaiter()
	require.NoError(t, err)
	defer w.Close()
	now := Now()
	w.Hurry(TenTimesASecond, now+100)
	w.Hurry(EachSecond, now+200)
	w.Hurry(EachSecond, now+150)
	for after, want := range map[uint64]time.Duration{0: 100 * time.Millisecond, 175: time.Second, 200: time.Hour} {
		require.Equal(t, want, w.period(time.Hour, now+after), after)
	}
}
