package mesosreceiver

import "github.com/otelcol-perf/otelcol-perf/internal/workload/mesos"

// totals keeps a container's counters from falling. Under posix isolation its CPU
// time is the sum over its living processes, which falls whenever one exits.
type totals [5]struct{ last, offset, total float64 }

func countersOf(s *mesos.Statistics) [len(totals{})]*mesos.Figure {
	return [...]*mesos.Figure{&s.CPUUser, &s.CPUSystem, &s.CPUPeriods, &s.ThrottledPeriods, &s.ThrottledTime}
}

func (ts *totals) fell(s *mesos.Statistics) bool {
	for i, f := range countersOf(s) {
		if f.Known && f.Value < ts[i].last {
			return true
		}
	}
	return false
}

// carry adds to the counters in s all that they have ever fallen by.
func (ts *totals) carry(s *mesos.Statistics) {
	for i, f := range countersOf(s) {
		if t := &ts[i]; f.Known {
			t.offset += max(t.last-f.Value, 0)
			// Rounding could leave the sum just below the last one.
			t.last, t.total = f.Value, min(max(t.total, f.Value+t.offset), mesos.MaxFigure)
			f.Value = t.total
		}
	}
}
