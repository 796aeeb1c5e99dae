//go:generate go tool mdatagen metadata.yaml

// Package perfreceiver profiles every cgroup on a Linux machine, with perf
// events and eBPF. On other systems it compiles and refuses to start.
package perfreceiver
