//go:generate go tool mdatagen metadata.yaml

// Package pprofscrapereceiver pulls profiles from /debug/pprof endpoints.
package pprofscrapereceiver
