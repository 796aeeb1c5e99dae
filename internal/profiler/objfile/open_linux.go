package objfile

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openInRoot resolves a path as if root were /, so that no symlink leads out of it.
func openInRoot(root, path string) (int, error) { return resolve(root, path, 0) }

func resolve(root, path string, flags uint64) (int, error) {
	dir, err := unix.Open(root, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(dir)
	return unix.Openat2(dir, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS})
}

// OpenPlain opens a tenant's file below a root, once accept has seen what it is. A symlink is shown to accept, and not followed. It may block.
func OpenPlain(root, path string, accept func(*unix.Stat_t) error) (*os.File, error) {
	reference, err := resolve(root, path, unix.O_NOFOLLOW)
	if err != nil {
		return nil, err
	}
	defer unix.Close(reference)
	var st unix.Stat_t
	if err := cmp.Or(unix.Fstat(reference, &st), accept(&st)); err != nil {
		return nil, err
	}
	return reopen(reference)
}

// reopen makes a reference readable.
func reopen(reference int) (*os.File, error) {
	// O_NONBLOCK refuses to wait for a lease. It is then cleared, or os.NewFile
	// would add the file to the runtime's poller, where a hung FUSE mount stops the agent.
	fd, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", reference), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, false); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "a tenant's file"), nil
}
