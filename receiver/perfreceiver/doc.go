//go:generate go tool mdatagen metadata.yaml

// Package perfreceiver gives profiles and metrics for every cgroup on a Linux
// machine. On other systems it compiles and refuses to start.
package perfreceiver
