// Package perf opens the perf events that all targets share, on every online
// CPU, for sampling and for counting. It also reads the side-band records: what
// processes fork, run and map.
package perf
