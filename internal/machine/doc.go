// Package machine finds out what this machine offers the profiler, what it
// lacks and what each lack costs, and what the machine is called.
package machine
