//go:build !linux

package guard

import "time"

// threadTime is not measured where there is no profiler to budget.
func threadTime() time.Duration { return 0 }
