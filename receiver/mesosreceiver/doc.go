//go:generate go tool mdatagen metadata.yaml

// Package mesosreceiver polls Mesos agents for their tasks' metrics.
package mesosreceiver
