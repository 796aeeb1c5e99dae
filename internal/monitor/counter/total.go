//go:build linux && (amd64 || arm64)

package counter

import (
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
)

// Total is one event's estimate for one target.
type Total struct {
	Count float64
	// Time is how long the event was counted for. While it is zero, so little is known of Count that it has no value.
	Time time.Duration
	// The last window in which the target ran.
	enabled, missed uint64
	windowEnded     bool
}

// Add scales one span's credit by itself, so that the total never falls. A span
// in which the event never had a counter is left out, with its time.
func (t *Total) Add(credit bpf.Credit, open time.Duration, newWindow bool) {
	// The three parts of a credit are not read at one instant.
	missed := min(credit.Missed, credit.Enabled)
	if t.windowEnded = t.windowEnded || newWindow; t.windowEnded && credit.Enabled > 0 {
		t.enabled, t.missed, t.windowEnded = 0, 0, false
	}
	t.enabled, t.missed = t.enabled+credit.Enabled, t.missed+missed

	count := float64(credit.Count)
	if running := credit.Enabled - missed; running > 0 {
		count *= float64(credit.Enabled) / float64(running)
	} else if credit.Enabled > 0 && credit.Count == 0 {
		return
	}
	t.Count, t.Time = t.Count+count, t.Time+open
}

// RunningRatio is the share of the target's time on a CPU in which the event had a counter.
func (t *Total) RunningRatio() (ratio float64, known bool) {
	return float64(t.enabled-t.missed) / float64(max(t.enabled, 1)), t.enabled > 0
}
