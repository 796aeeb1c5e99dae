package objfile

import (
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const debugDirectory = "/usr/lib/debug/"

// debugSearch looks for debug files in a workload's root, and then in the host's.
type debugSearch struct {
	root string
	// own is false if root is only a likely one, which could be the host's.
	own   bool
	hosts []string
	// private is set once a file has been taken that the host does not have.
	private bool
}

// findDebugFiles gives the found file its Debug and Supplement, while root can still be reached.
func (s *search) findDebugFiles(root string, own bool, hosts []string) {
	d := debugSearch{root: root, own: own, hosts: hosts}
	file, at := s.found.file, s.Source.Path
	// /proc shows the path of a process in a chroot from outside it.
	if outside, err := os.Readlink(root); err == nil && strings.HasPrefix(at, outside+"/") {
		at = at[len(outside):]
	}
	if !file.HasDWARF() {
		paths := buildIDPaths(file.BuildIDs.GNU)
		if name, _ := file.debugLink(); name != "" {
			dir := path.Dir(path.Join("/", at))
			paths = append(paths, path.Join(dir, name), path.Join(dir, ".debug", name), path.Join(debugDirectory, dir, name))
		}
		if file.Debug, at = d.first(paths, func(debug *File) bool { return debug.BuildIDs.GNU == file.BuildIDs.GNU && debug.ID != file.ID }); file.Debug != nil {
			file = file.Debug
		}
	}
	if link, id := file.SupplementLink(); id != "" {
		if !path.IsAbs(link) {
			link = path.Join(path.Dir(at), link)
		}
		file.Supplement, _ = d.first(append(buildIDPaths(id), path.Clean(link)), func(f *File) bool { return f.BuildIDs.GNU == id })
	}
	s.found.ambiguous = s.found.ambiguous || d.private
}

func buildIDPaths(id string) []string {
	if len(id) <= 2 {
		return nil
	}
	return []string{debugDirectory + ".build-id/" + id[:2] + "/" + id[2:] + ".debug"}
}

// first opens the first file that is accepted. A tenant chooses these paths,
// which must be clean, so outside its root only the debug directory is looked in.
func (d *debugSearch) first(paths []string, accept func(*File) bool) (*File, string) {
	for i, root := range append([]string{d.root}, d.hosts...) {
		for _, at := range paths {
			if (i > 0 || !d.own) && !strings.HasPrefix(at, debugDirectory) {
				continue
			}
			file, st := openRegular(root, at)
			if file == nil || !accept(file) {
				_ = file.Close()
				continue
			}
			if i == 0 && !slices.ContainsFunc(d.hosts, func(host string) bool { return leadsTo(host, at, &st) }) {
				d.private = true
			}
			return file, at
		}
	}
	return nil, ""
}

// openRegular returns nil for anything but an ELF file on a filesystem that stores files.
func openRegular(root, at string) (file *File, st unix.Stat_t) {
	reference, err := openInRoot(root, at)
	if err != nil {
		return nil, st
	}
	defer unix.Close(reference)
	found, _ := openIf(reference, func(seen *unix.Stat_t, filesystem int64) bool {
		st = *seen
		// The kernel's own files pass for regular, and opening or reading some of them has effects.
		return st.Size > 0 && !slices.Contains([]int64{unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC}, filesystem)
	})
	return found.file, st
}

// leadsTo opens nothing: it only looks at what a path names.
func leadsTo(root, at string, want *unix.Stat_t) bool {
	reference, err := openInRoot(root, at)
	if err != nil {
		return false
	}
	defer unix.Close(reference)
	var st unix.Stat_t
	return unix.Fstat(reference, &st) == nil && st.Dev == want.Dev && st.Ino == want.Ino
}
