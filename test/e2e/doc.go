// Package e2e deploys the agent as it is shipped on real Kubernetes, Docker and Nomad. `make e2e` runs it.
//
// Each orchestrator runs in a box: namespaces and cgroups of its own, in which it takes itself for a machine.
package e2e
