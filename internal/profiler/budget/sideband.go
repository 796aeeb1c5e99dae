package budget

import "time"

const (
	// Records of processes may take this share of the CPU budget, and sideBandBurst's worth at once.
	sideBandShare = 0.6
	sideBandBurst = 10 * time.Second
	// maxRecordCost tells their cost from that of the samples that were read along with them.
	maxRecordCost = 3 * time.Microsecond
)

// SideBand limits the time that goes to records of forks, execs and mappings, which no lower rate of sampling makes fewer.
type SideBand struct {
	// Cores is the whole budget. Zero is no limit.
	Cores float64
	debt  debt
}

// Exhausted takes what reading the rings cost over a span, and reports whether records should be ignored for now.
func (s *SideBand) Exhausted(reading time.Duration, records uint64, span time.Duration) bool {
	s.debt.settle(min(reading, time.Duration(records)*maxRecordCost), s.Cores*sideBandShare, span)
	return s.debt.exceeds(s.Cores*sideBandShare, sideBandBurst)
}
