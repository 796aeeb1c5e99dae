package budget

import (
	"sync/atomic"
	"time"
)

// Meter adds up CPU time that is spent on any goroutine. The zero value is ready, and it is safe for concurrent use.
type Meter struct{ spent atomic.Int64 }

// Add records a cost.
func (m *Meter) Add(cost time.Duration) { m.spent.Add(int64(cost)) }

// Take returns what has been added since the last Take.
func (m *Meter) Take() time.Duration { return time.Duration(m.spent.Swap(0)) }
