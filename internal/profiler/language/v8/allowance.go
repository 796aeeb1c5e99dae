//go:build linux && (amd64 || arm64)

package v8

import (
	"errors"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

const (
	// Reading one process may take allowanceBurst of CPU time at once, and then one part in allowanceShare of a core.
	allowanceBurst = uint64(2 * time.Second)
	allowanceShare = 50
)

var errOverspent = errors.New("the process has used up its allowance")

// allowance keeps a process whose memory is forged, or never at rest, from spending the agent's CPU budget.
type allowance struct {
	// repaid is when all that has been spent will have been earned, on the clock of samples.
	repaid atomic.Uint64
}

// spend runs a function and charges its CPU time, unless nothing is left.
func (a *allowance) spend(now uint64, read func()) bool {
	repaid := max(a.repaid.Load(), now)
	if repaid-now > allowanceBurst*allowanceShare {
		return false
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := perf.ThreadTime()
	read()
	a.repaid.Store(repaid + allowanceShare*uint64(perf.ThreadTime()-before))
	return true
}
