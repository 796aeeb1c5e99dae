// Package procstat reads processes' CPU time and memory from /proc, and ranks
// each target's processes, with the remainder summed.
package procstat
