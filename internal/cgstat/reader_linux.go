package cgstat

import (
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/cgroup"
)

// Source is the cgroups that speak for one target.
type Source struct {
	path string
	v2   cgroup.ID
	// v1 is in the order of v1Controllers.
	v1 [len(v1Controllers)]place
}

// place is a v1 cgroup, or none if it has no path.
type place struct {
	path string
	id   cgroup.ID
}

// NewSource returns the source of the target at a path. Its v1 cgroups come from a Census.
func NewSource(targetPath string) *Source { return &Source{path: targetPath} }

// Reader reads statistics. It holds no descriptor between calls, and is not safe for concurrent use.
type Reader struct {
	Mounts cgroup.Mounts

	buffer, controllers []byte
	// noPressure is set once the kernel has said that it keeps none.
	noPressure bool
}

// Read reports false if the target's cgroup is gone, or is another of the same name by now.
func (r *Reader) Read(source *Source) (stats Stats, ok bool) {
	if !r.Mounts.IsV1() && !r.in(r.Mounts.Hierarchies[0], source.path, &source.v2, func(file files) {
		r.controllers = append(r.controllers[:0], file("cgroup.controllers")...)
		if stats.readV2(file, r.controllers); !r.noPressure {
			stats.readPressure(file)
		}
	}) {
		return Stats{}, false
	}
	for i, controller := range v1Controllers {
		if p := &source.v1[i]; p.path != "" {
			r.in(r.Mounts.Controllers[controller.name], p.path, &p.id, func(file files) { controller.read(&stats, file) })
		}
	}
	return stats, true
}

// in gives read the files of a cgroup, if it has the id. An id of zero is set.
func (r *Reader) in(h cgroup.Hierarchy, cgroupPath string, id *cgroup.ID, read func(files)) bool {
	dir, err := unix.Open(path.Join(h.Dir, cgroupPath), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	var st unix.Stat_t
	if unix.Fstat(dir, &st) != nil || *id != 0 && *id != cgroup.NewID(h.Number, st.Ino) {
		return false
	}
	*id = cgroup.NewID(h.Number, st.Ino)
	read(func(name string) []byte {
		if r.buffer, err = cgroup.ReadFile(dir, name, r.buffer); err != nil {
			r.noPressure = r.noPressure || name == "cpu.pressure" && errors.Is(err, unix.EOPNOTSUPP)
			return nil
		}
		return r.buffer
	})
	return true
}
