package cgstat

import (
	"bytes"
	"cmp"
	"errors"
	"path"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// Source is the cgroups that speak for one target.
type Source struct {
	path string
	v2   V2Share
	// v1 is in the order of v1Controllers.
	v1 [len(v1Controllers)]place
	// above is the lowest v1 cgroup that holds all of the target and is not its own.
	above    [len(v1Controllers)]string
	surveyed bool
	memos    [len(remembered)]memo
}

// V2Share is how the v2 cgroup at a target's path stands to the target. It matters on a hybrid host.
type V2Share uint8

// The shares.
const (
	// OwnV2 holds the target, and any targets inside it.
	OwnV2 V2Share = iota
	// SharedV2 holds other targets' tasks too, so its CPU time is not the target's.
	SharedV2
	// NoV2 is for a target that is only in v1 hierarchies.
	NoV2
)

// SetV2Share reports whether the share has changed, and with it where the CPU time comes from.
func (s *Source) SetV2Share(share V2Share) (changed bool) {
	changed = s.v2 != share
	s.v2 = share
	return changed
}

// place is a v1 cgroup, or none if it has no path.
type place struct {
	path string
	id   cgroup.ID
}

// NewSource returns the source of the target at a path. Its v1 cgroups come from a Census.
func NewSource(targetPath string) *Source { return &Source{path: targetPath} }

// NewSourceByName takes the v1 cgroups that have a target's path. It is for a target that has no processes left to take a census of.
func NewSourceByName(targetPath string, mounts cgroup.Mounts) *Source {
	source := NewSource(targetPath)
	for i, controller := range v1Controllers {
		if _, mounted := mounts.Controllers[controller.name]; mounted {
			source.v1[i].path = targetPath
		}
	}
	return source
}

// Surveyed reports whether a census has found the target's processes.
func (s *Source) Surveyed() bool { return s.surveyed }

// Copy returns a source of the same cgroups that remembers no file. It may run alongside Read, but not Bind or SetV2Share.
func (s *Source) Copy() *Source { return &Source{path: s.path, v2: s.v2, v1: s.v1, above: s.above} }

// Reader reads statistics. It is quickest in the order of the targets' paths. It is not safe for concurrent use.
type Reader struct {
	// Root is where the host's /proc is mounted.
	Root   string
	Mounts cgroup.Mounts
	// SkipLevels leaves out the memory and pids controllers, which are half of the work.
	SkipLevels bool

	signs [signCount]float64
	round int
	// limited has the nearest cgroup with a limit at or above each that has been asked about, or nil.
	limited map[ancestorKey]*ancestor
	// dirs has the directory above the cgroup last read in each hierarchy, with v2 last.
	dirs                [len(v1Controllers) + 1]openDir
	buffer, controllers []byte
	// noPressure is set once the kernel has said that it keeps none.
	noPressure bool
}

type openDir struct {
	path string
	fd   int
}

// Begin starts a round of reading.
func (r *Reader) Begin() {
	r.signs = readSigns(r.Root)
	r.round++
}

// Read goes by paths. So the caller must drop the result if the target was removed meanwhile: it may be a namesake's.
func (r *Reader) Read(source *Source) (stats Stats) {
	if !r.Mounts.IsV1() && source.v2 != NoV2 {
		file := r.filesOf(source, len(v1Controllers), r.Mounts.Hierarchies[0], source.path)
		r.controllers = r.controllers[:0]
		for name := range bytes.FieldsSeq(file("cgroup.controllers")) {
			if !r.skips(string(name)) {
				r.controllers = append(append(r.controllers, name...), ' ')
			}
		}
		stats.readV2(file, r.controllers)
		if !r.noPressure {
			stats.readPressure(file)
		}
		if source.v2 == SharedV2 {
			stats.unset(CPUTotal, CPUUser, CPUSystem)
		}
	}
	for i, controller := range v1Controllers {
		if at := source.v1[i].path; at != "" && !r.skips(controller.name) {
			controller.read(&stats, r.filesOf(source, i, r.Mounts.Controllers[controller.name], at))
		}
	}
	return stats
}

func (r *Reader) skips(controller string) bool {
	return r.SkipLevels && (controller == "memory" || controller == "pids")
}

func (r *Reader) filesOf(source *Source, slot int, h cgroup.Hierarchy, cgroupPath string) files {
	above, name := path.Split(cgroupPath)
	dir := &r.dirs[slot]
	if dir.path != above {
		dir.close()
		if fd, err := unix.Open(h.Dir+above, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
			*dir = openDir{above, fd}
		}
	}
	return func(file string) []byte {
		m, sign := source.memoOf(file)
		if m != nil && m.kept && m.sign == r.signs[sign] {
			r.buffer = append(r.buffer[:0], m.text...)
			return r.buffer
		} else if dir.path == "" {
			return nil
		}
		var err error
		if r.buffer, err = cgroup.ReadFile(dir.fd, cmp.Or(name, ".")+"/"+file, r.buffer); err != nil {
			r.noPressure = r.noPressure || file == "cpu.pressure" && errors.Is(err, unix.EOPNOTSUPP)
			return nil
		} else if m != nil {
			*m = memo{string(r.buffer), r.signs[sign], true}
		}
		return r.buffer
	}
}

// End ends a round, and releases the directories.
func (r *Reader) End() {
	for i := range r.dirs {
		r.dirs[i].close()
	}
}

func (p *openDir) close() {
	if p.path != "" {
		_ = unix.Close(p.fd)
	}
	*p = openDir{}
}
