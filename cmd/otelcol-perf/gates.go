package main

import "go.opentelemetry.io/collector/featuregate"

// The distribution has these gates on. --feature-gates is read later, and can still turn them off.
func init() {
	for _, gate := range []string{
		"service.profilesSupport",
		// Without it, health_check ignores the status that components report.
		"extension.healthcheck.useComponentStatus",
	} {
		if err := featuregate.GlobalRegistry().Set(gate, true); err != nil {
			panic(err)
		}
	}
}
