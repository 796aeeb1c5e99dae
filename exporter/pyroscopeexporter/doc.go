//go:generate go tool mdatagen metadata.yaml

// Package pyroscopeexporter sends profiles to Grafana Pyroscope's push API.
package pyroscopeexporter
