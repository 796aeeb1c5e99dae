package objfile

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// OpenProfiled opens a file that a profile names, if it still has exactly those
// ids. A tenant chose the path, so it is followed only inside the root of one of
// the sampled processes. A deleted program is found as well. It may block.
func OpenProfiled(proc string, pids []uint32, path string, ids BuildIDs) (*File, error) {
	for _, pid := range pids {
		dir := fmt.Sprintf("%s/%d/", proc, pid)
		if file, _ := openRegular(dir+"root", path); hasIDs(file, ids) {
			return file, nil
		}
		reference, err := unix.Open(dir+"exe", unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		found, _ := openIf(reference, func(*unix.Stat_t, int64) bool { return true })
		_ = unix.Close(reference)
		if hasIDs(found.file, ids) {
			return found.file, nil
		}
	}
	return nil, ErrNotFound
}

// hasIDs closes a file that does not.
func hasIDs(file *File, ids BuildIDs) bool {
	if file != nil && file.BuildIDs == ids {
		return true
	}
	_ = file.Close()
	return false
}
