package budget

import "time"

const (
	// Long reads may take this share of the CPU budget, and longReadBurst's worth at once.
	longReadShare = 0.1
	longReadBurst = 30 * time.Second
	// shortRead is the part of a read that a lower rate of sampling can pay for.
	shortRead = 5 * time.Millisecond
)

// LongReads limits the time that goes to reading long lists of mappings from /proc. One can cost as much as
// thousands of samples, so a stream of such processes would pass the budget at the lowest rate.
type LongReads struct {
	// Cores is the whole budget. Zero is no limit.
	Cores float64
	debt  debt
	now   uint64
}

// Exhausted reports whether long lists should be left unread at a time, in nanoseconds.
func (l *LongReads) Exhausted(now uint64) bool {
	l.debt.settle(0, l.Cores*longReadShare, time.Duration(now-l.now))
	l.now = now
	return l.debt.exceeds(l.Cores*longReadShare, longReadBurst)
}

// Spent records the cost of a read that was free to be long.
func (l *LongReads) Spent(cost time.Duration) { l.debt += debt(max(cost-shortRead, 0)) }
