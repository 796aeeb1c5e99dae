//go:generate go tool mdatagen metadata.yaml

// Package pprofexporter keeps profiles in a directory of pprof files, and
// serves any selection of them to go tool pprof.
package pprofexporter
