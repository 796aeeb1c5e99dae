//go:generate go tool mdatagen metadata.yaml

// Package cumulativemergeprocessor turns cumulative profiles, such as Go's
// allocations and contention, into deltas that a backend can add up.
package cumulativemergeprocessor
