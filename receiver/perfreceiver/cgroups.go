//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// chooseMounts applies cgroups::version.
func (r *perfReceiver) chooseMounts(mounts cgroup.Mounts) (cgroup.Mounts, error) {
	if version := r.config.Cgroups.Version; version != autoVersion {
		chosen, err := mounts.Using(cgroup.Mode(version))
		if err != nil {
			return chosen, fmt.Errorf("cgroups::version: %w: leave the key out", err)
		}
		return chosen, nil
	}
	return mounts, nil
}

// warnOfMiscasedGlobs says nothing of other globs that match no cgroup, since theirs may come later.
func (r *perfReceiver) warnOfMiscasedGlobs(filter target.Filter) {
	paths := r.discovery.Paths()
	for key, globs := range map[string]target.Globs{"include": filter.Include, "exclude": filter.Exclude} {
		for glob, path := range globs.Miscased(paths) {
			r.settings.Logger.Warn("A glob in cgroups::"+key+" matches no cgroup, but would in another letter case", zap.String("glob", glob), zap.String("cgroup", path))
		}
	}
}
