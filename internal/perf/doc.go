// Package perf opens the perf events that all targets share, on every online
// CPU, and reads their side-band records: what processes fork, run and map.
package perf
