package cgstat

import (
	"cmp"
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/cgroup"
)

// Source is the cgroups that speak for one target.
type Source struct {
	path string
	// v1 is in the order of v1Controllers.
	v1 [len(v1Controllers)]place
	// settings has the files that change only when someone writes to them, as they were last read.
	settings [len(settingFiles)]setting
}

// place is a v1 cgroup, or none if it has no path.
type place struct {
	path string
	id   cgroup.ID
}

type setting struct {
	text string
	read bool
}

var settingFiles = [...]string{"cgroup.controllers", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us", "memory.max", "memory.limit_in_bytes", "pids.max"}

// NewSource returns the source of the target at a path. Its v1 cgroups come from a Census.
func NewSource(targetPath string) *Source { return &Source{path: targetPath} }

// ForgetSettings makes the next Read look at the limits and the controllers again.
func (s *Source) ForgetSettings() { clear(s.settings[:]) }

// Reader reads statistics. It is quickest in the order of the targets' paths. It is not safe for concurrent use.
type Reader struct {
	Mounts cgroup.Mounts

	// parents has the directory above the cgroup last read in each hierarchy, with v2 last.
	parents             [len(v1Controllers) + 1]parent
	buffer, controllers []byte
	// noPressure is set once the kernel has said that it keeps none.
	noPressure bool
}

type parent struct {
	path string
	fd   int
}

// Read goes by paths. So the caller must drop the result if the target was removed meanwhile: it may be a namesake's.
func (r *Reader) Read(source *Source) (stats Stats) {
	if !r.Mounts.IsV1() {
		file := r.filesOf(source, len(v1Controllers), r.Mounts.Hierarchies[0], source.path)
		r.controllers = append(r.controllers[:0], file("cgroup.controllers")...)
		if stats.readV2(file, r.controllers); !r.noPressure {
			stats.readPressure(file)
		}
	}
	for i, controller := range v1Controllers {
		if at := source.v1[i].path; at != "" {
			controller.read(&stats, r.filesOf(source, i, r.Mounts.Controllers[controller.name], at))
		}
	}
	return stats
}

func (r *Reader) filesOf(source *Source, slot int, h cgroup.Hierarchy, cgroupPath string) files {
	above, name := path.Split(cgroupPath)
	dir := &r.parents[slot]
	if dir.path != above {
		dir.close()
		if fd, err := unix.Open(h.Dir+above, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			*dir = parent{above, fd}
		}
	}
	return func(file string) []byte {
		i := slices.Index(settingFiles[:], file)
		if i >= 0 && source.settings[i].read {
			r.buffer = append(r.buffer[:0], source.settings[i].text...)
			return r.buffer
		} else if dir.path == "" {
			return nil
		}
		var err error
		if r.buffer, err = cgroup.ReadFile(dir.fd, cmp.Or(name, ".")+"/"+file, r.buffer); err != nil {
			r.noPressure = r.noPressure || file == "cpu.pressure" && errors.Is(err, unix.EOPNOTSUPP)
			return nil
		} else if i >= 0 {
			source.settings[i] = setting{string(r.buffer), true}
		}
		return r.buffer
	}
}

// Close releases the directories. The Reader can be used again.
func (r *Reader) Close() {
	for i := range r.parents {
		r.parents[i].close()
	}
}

func (p *parent) close() {
	if p.path != "" {
		_ = unix.Close(p.fd)
	}
	*p = parent{}
}
