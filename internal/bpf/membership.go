//go:build linux && (amd64 || arm64)

package bpf

import (
	"errors"

	"github.com/cilium/ebpf"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// configureMembership tells the programs that include membership.h which of a task's cgroups to list.
func configureMembership(spec *ebpf.CollectionSpec, mounts cgroup.Mounts) error {
	return errors.Join(spec.Variables["cgroup_v1"].Set(mounts.IsV1()), spec.Variables["task_hierarchies"].Set(mounts.TaskHierarchyNumbers()))
}
