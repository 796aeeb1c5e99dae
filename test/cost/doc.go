// Package cost compares what the distribution costs with what other profilers do.
package cost
