// Package target turns the cgroup tree into targets: the workloads that are
// profiled, each with its labels. It decides which cgroups are included, and
// which target a task belongs to.
package target
