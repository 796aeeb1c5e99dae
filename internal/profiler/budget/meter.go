package budget

import (
	"sync/atomic"
	"time"
)

// Meter adds up CPU time that is spent on any goroutine. The zero value is ready, and it is safe for concurrent use.
type Meter struct{ spent, fixed atomic.Int64 }

// Add records a cost.
func (m *Meter) Add(cost time.Duration) { m.spent.Add(int64(cost)) }

// AddFixed records a cost that no lower rate of sampling would have saved.
func (m *Meter) AddFixed(cost time.Duration) { m.fixed.Add(int64(cost)) }

// TakeFixed removes and returns the fixed costs alone.
func (m *Meter) TakeFixed() time.Duration { return time.Duration(m.fixed.Swap(0)) }

// Take removes and returns every cost.
func (m *Meter) Take() time.Duration { return time.Duration(m.spent.Swap(0)) + m.TakeFixed() }
