//go:build !linux

package guard

import "time"

// ThreadTime is not measured where there is no profiler to budget.
func ThreadTime() time.Duration { return 0 }
