package objfile

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNotFound means that no way to a mapped file is left.
var ErrNotFound = errors.New("the process is gone, and the file is no longer at its path")

// located is a file that has been shown to be the mapped one.
type located struct {
	file *File
	// ambiguous is set where one device and inode number can stand for several files.
	ambiguous bool
}

// locate opens a mapped file: through a process that maps it, which also
// reaches a deleted file, or else by its path in a root that it may have had.
func locate(proc string, m Mapped, mappedAt time.Time) (located, error) {
	cause := ErrNotFound
	try := func(fd int, err error, accept func(*unix.Stat_t, int64) bool) (located, bool) {
		var found located
		if err == nil {
			found, err = openIf(fd, accept)
			_ = unix.Close(fd)
		}
		if err != nil && !errors.Is(err, ErrNotFound) && !isAbsent(err) {
			cause = err
		}
		return found, err == nil
	}
	// A file changed since it was mapped may be a new one with the old inode number.
	older := func(st *unix.Stat_t) bool { return !time.Unix(st.Ctim.Unix()).After(mappedAt) }

	pids := slices.Compact(slices.DeleteFunc(slices.Clone(m.PIDs[:]), func(pid uint32) bool { return pid == 0 }))
	for _, pid := range pids {
		for _, name := range []string{fmt.Sprintf("map_files/%x-%x", m.Start, m.End), "exe"} {
			link := fmt.Sprintf("%s/%d/%s", proc, pid, name)
			fd, err := unix.Open(link, unix.O_PATH|unix.O_CLOEXEC, 0)
			if found, ok := try(fd, err, func(st *unix.Stat_t, filesystem int64) bool {
				// overlayfs gives a copied-up file the inode number of the original.
				return m.Source.matches(st, filesystem) ||
					filesystem == unix.OVERLAYFS_SUPER_MAGIC && pid == pids[0] && older(st) && linksTo(link, m.Source.Path)
			}); ok {
				return found, nil
			}
		}
	}
	var roots []string
	for _, pid := range append(pids, 1) {
		roots = append(roots, fmt.Sprintf("%s/%d/root", proc, pid))
	}
	for _, root := range append(roots, "/") {
		fd, err := openInRoot(root, m.Source.Path)
		if found, ok := try(fd, err, func(st *unix.Stat_t, filesystem int64) bool {
			return m.Source.matches(st, filesystem) && older(st)
		}); ok {
			return found, nil
		}
	}
	return located{}, cause
}

func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func linksTo(link, path string) bool {
	destination, err := os.Readlink(link)
	return err == nil && TrimDeleted(destination) == path
}

// openInRoot resolves a path as if root were /, so that no symlink leads out of it.
func openInRoot(root, path string) (int, error) {
	dir, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir) //nolint:errcheck // only a reference to a path
	return unix.Openat2(dir, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
}

func (s Source) matches(st *unix.Stat_t, filesystem int64) bool {
	switch filesystem {
	case unix.OVERLAYFS_SUPER_MAGIC:
		// stat may show another device than a mapping does, and the layer in the inode's top bits.
		return (st.Ino^s.Inode)<<16 == 0
	case unix.BTRFS_SUPER_MAGIC:
		// stat shows the subvolume's device, and a mapping the filesystem's.
		return st.Ino == s.Inode
	}
	return st.Ino == s.Inode && uint64(unix.Major(st.Dev))<<32|uint64(unix.Minor(st.Dev)) == s.Device
}

// openIf turns a reference to a path into an open file, once it is known to be
// the wanted regular file. Opening a device or a FIFO could act on the node.
func openIf(reference int, accept func(st *unix.Stat_t, filesystem int64) bool) (located, error) {
	var st unix.Stat_t
	var fs unix.Statfs_t
	if err := errors.Join(unix.Fstat(reference, &st), unix.Fstatfs(reference, &fs)); err != nil {
		return located{}, err
	}
	filesystem := int64(uint32(fs.Type))
	if st.Mode&unix.S_IFMT != unix.S_IFREG || !accept(&st, filesystem) {
		return located{}, ErrNotFound
	}
	// O_NONBLOCK refuses to wait for a lease. It is then cleared, or os.NewFile
	// would add the file to the runtime's poller, where a hung FUSE mount stops the agent.
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", reference), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return located{}, err
	}
	if err := unix.SetNonblock(fd, false); err != nil {
		_ = unix.Close(fd)
		return located{}, err
	}
	disk := os.NewFile(uintptr(fd), "mapped file")
	file, err := readDiskFile(disk)
	if err != nil {
		_ = disk.Close()
		return located{}, err
	}
	file.ID.Inode, file.ID.ChangeTime = st.Ino, st.Ctim.Nano()
	return located{file: file, ambiguous: filesystem == unix.BTRFS_SUPER_MAGIC}, nil
}

func readDiskFile(disk *os.File) (*File, error) {
	info, err := disk.Stat()
	if err != nil {
		return nil, err
	}
	file, err := NewFile(disk, info.Size())
	if err != nil {
		return nil, err
	}
	file.disk, file.opened = disk, info
	return file, nil
}
