//go:build linux

package symbolize

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// delayedReader calls wait before each read.
type delayedReader struct {
	io.ReaderAt
	wait func()
}

func (r delayedReader) ReadAt(p []byte, offset int64) (int, error) {
	r.wait()
	return r.ReaderAt.ReadAt(p, offset)
}

// interval is the requests of one, for files of one function each, all on one device.
type interval struct {
	t        *testing.T
	requests []Request
	healthy  []bool
}

// add takes a nil wait for a healthy file.
func (v *interval) add(wait func(), tenants ...uint64) {
	file := open(v.t, withSymbols([]function{{address: 16, size: 16, name: 7}}))
	file.ID.Inode = uint64(len(v.requests))
	file.Resource.Item = file.ID.Inode
	if wait != nil {
		file.ReaderAt = delayedReader{file.ReaderAt, wait}
	}
	v.requests = append(v.requests, Request{File: file, Addresses: []uint64{16}, Tenants: tenants})
	v.healthy = append(v.healthy, wait == nil)
}

// name checks that just the healthy files are named, and returns how long that took. The next call has new addresses.
func (v *interval) name(s *Symbolizer) time.Duration {
	start := time.Now()
	for i, result := range s.Files(v.requests) {
		if v.healthy[i] {
			require.NoError(v.t, result.Err)
			require.Equal(v.t, "f7", outermost(result.Symbols[0]))
		} else {
			require.ErrorIs(v.t, result.Err, guard.ErrStuck)
		}
		v.requests[i].Addresses[0]++
	}
	return time.Since(start)
}

func TestHungFilesCostOtherTenantsNoNamesAndLittleTime(t *testing.T) {
	for name, c := range map[string]struct{ tenants, files uint64 }{
		"one tenant":   {1, 1000},
		"64 tenants":   {64, 10},
		"many tenants": {400, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				release := make(chan struct{})
				defer close(release)
				const healthy = 1000
				v, s := &interval{t: t}, New("", roomy())
				for i := range c.tenants * c.files {
					v.add(func() { <-release }, 1+i%c.tenants)
				}
				v.add(nil, 1, healthy)
				for range 100 {
					v.add(nil, healthy)
				}
				assert.LessOrEqual(t, v.name(s), MaxDelay)
				v.name(s)
				assert.Zero(t, v.name(s), "what is known to hang is not waited for")
			})
		})
	}
}

func TestAHungFileIsWaitedForOnceAndSparesItsTenantsOtherFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		v, s := &interval{t: t}, New("", roomy())
		v.add(func() { <-release }, 1, 2, 3)
		v.add(nil, 1)
		assert.Equal(t, MaxDelay, v.name(s))
		assert.Zero(t, v.name(s))
	})
}

func TestDWARFThatHangsLeavesFunctionNames(t *testing.T) {
	data := read(t, testbed.CWorkload(t, "loop", "-g"))
	want, file := functions(t, data)[0], open(t, data)
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		file.ReaderAt = hangingReader{file.ReaderAt, int64(file.Section(".debug_info").Offset), release}
		symbols, err := New("", roomy()).File(file, []uint64{want.Value})
		assert.ErrorIs(t, err, guard.ErrStuck)
		assert.Equal(t, want.Name, outermost(symbols[0]))
	})
}

// hangingReader hangs at one offset.
type hangingReader struct {
	io.ReaderAt
	offset  int64
	release chan struct{}
}

func (r hangingReader) ReadAt(p []byte, offset int64) (int, error) {
	if offset == r.offset {
		<-r.release
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func TestSlowFilesDoNotAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, s := &interval{t: t}, New("", roomy())
		for range 100 {
			v.add(func() { time.Sleep(900 * time.Millisecond) }, 1)
		}
		v.add(nil, 2)
		start := time.Now()
		results := s.Files(v.requests)
		assert.LessOrEqual(t, time.Since(start), MaxDelay)
		assert.NoError(t, results[0].Err)
		assert.ErrorIs(t, results[99].Err, guard.ErrStuck)
		assert.NoError(t, results[100].Err)
		time.Sleep(time.Minute) // for the calls that were given up on
	})
}
