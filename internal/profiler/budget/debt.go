package budget

import "time"

// debt is CPU time that has been spent ahead of an allowance.
type debt time.Duration

// settle adds a cost, and takes off what a number of cores earn in a span. What is not used is not saved up.
func (d *debt) settle(cost time.Duration, cores float64, span time.Duration) {
	*d = max(*d+debt(cost)-earned(cores, span), 0)
}

// exceeds reports whether more is owed than the cores earn in a span. Zero cores are no limit.
func (d *debt) exceeds(cores float64, span time.Duration) bool {
	return cores > 0 && *d > earned(cores, span)
}

func earned(cores float64, span time.Duration) debt { return debt(float64(span) * cores) }
