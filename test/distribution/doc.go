// Package distribution tests and measures the built otelcol-perf, as a user runs it.
package distribution
