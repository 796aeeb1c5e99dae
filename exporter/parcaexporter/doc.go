//go:generate go tool mdatagen metadata.yaml

// Package parcaexporter sends profiles to Parca, and on request the files that they were taken from.
package parcaexporter
