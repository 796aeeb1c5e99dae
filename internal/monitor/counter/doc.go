// Package counter counts perf events by target, always or in windows. All
// targets share one set of events on each CPU, and cost no descriptor.
package counter
