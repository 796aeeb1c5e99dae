//go:build linux && (amd64 || arm64)

package jit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// maxRead is the most that one look reads. Of a perf map that has grown by more, only the end is read.
	maxRead = 8 << 20
	// maxDump is the largest jitdump, which can be read only from its start.
	maxDump = 1 << 30
	// tailBytes of what has been read are compared at each look, to notice a file that was written anew.
	tailBytes = 256
)

// The reasons for lacking names, as the status page gives them.
const (
	lackNoFile  = "no file"
	lackGone    = "the process has ended"
	lackRoom    = "some of its names do not fit: raise memory_budget_mib"
	lackBehind  = "its jitdump is still being read, so its code has no names yet"
	lackDamaged = "its jitdump is malformed or over 1 GiB, and is skipped"
)

// refusal is a reason for leaving a file alone.
type refusal string

func (r refusal) Error() string { return string(r) }

func lackOf(err error) string {
	refused, isRefusal := errors.AsType[refusal](err)
	switch {
	case err == nil:
		return ""
	case isRefusal:
		return string(refused)
	case errors.Is(err, guard.ErrStuck):
		return "its perf map or jitdump does not answer"
	case errors.Is(err, fs.ErrNotExist):
		return lackNoFile
	}
	return "its perf map or jitdump cannot be read"
}

// cursor is how far a file has been taken in.
type cursor struct {
	inode        uint64
	modified     time.Time
	size, offset int64
	// tail is the bytes before tailEnd.
	tail    []byte
	tailEnd int64
	isDump  bool
	// behind is set while newer entries wait to be read, and unreadable once no more can be.
	behind, unreadable bool
}

func (c *cursor) advance(data []byte, used int64) {
	if end := min(used, int64(len(data))); end > 0 {
		c.tail, c.tailEnd = bytes.Clone(data[max(end-tailBytes, 0):end]), c.offset+end
	}
	c.offset += used
}

// chunk is the bytes at a cursor.
type chunk struct {
	cursor
	data []byte
	// restarted means that what was known no longer holds, and cut that a part of the file was passed over.
	restarted, cut bool
}

// search finds and reads one process's file.
type search struct {
	proc     string
	tid, pid uint32
	// mappings do not change, since a sample that waits for a read has a frozen view.
	mappings  []*process.Mapping
	startTime uint64
}

// newSearch does no work, since every sample that waits for a look makes one.
func newSearch(proc string, s *language.Stack) search {
	return search{proc: proc, tid: s.TID, pid: s.PID, mappings: s.View.Mappings(), startTime: s.StartTime}
}

// dump returns the path of the jitdump, which a process tells by mapping it.
func (s search) dump() string {
	for _, m := range slices.Backward(s.mappings) {
		if path := m.Source.Path; strings.HasSuffix(path, ".dump") && strings.Contains(path, "/jit-") {
			return path
		}
	}
	return ""
}

// owner returns a directory in /proc that the process still has, its own idea of its pid, and its user ids.
func (s search) owner() (dir, pid string, users []string, err error) {
	for _, id := range []uint32{s.tid, s.pid} {
		dir = fmt.Sprintf("%s/%d/", s.proc, id)
		status, _ := os.ReadFile(dir + "status")
		for line := range strings.Lines(string(status)) {
			if fields := strings.Fields(line); len(fields) > 1 && (fields[0] == "Tgid:" || fields[0] == "NStgid:") {
				pid = fields[len(fields)-1]
			} else if len(fields) > 1 && fields[0] == "Uid:" {
				users = fields[1:]
			}
		}
		if _, err := os.Stat(dir + "root"); err == nil && pid != "" {
			return dir, pid, users, nil
		}
	}
	return "", "", nil, refusal(lackGone)
}

func (s search) read(from cursor) (chunk, error) {
	dir, pid, users, err := s.owner()
	if err != nil {
		return chunk{}, err
	}
	var st unix.Stat_t
	accept := func(found *unix.Stat_t) error {
		switch st = *found; {
		case st.Mode&unix.S_IFMT != unix.S_IFREG:
			return refusal("its perf map or jitdump is a symlink or no regular file, and is skipped")
		case !slices.Contains(users, strconv.Itoa(int(st.Uid))):
			return refusal("its perf map or jitdump belongs to another user, and is skipped")
		case time.Unix(st.Mtim.Unix()).Before(perf.WallTime(s.startTime).Add(-time.Second)):
			return fs.ErrNotExist // an earlier process with this pid left it
		}
		return nil
	}
	file, err := objfile.OpenPlain(dir+"root", "/tmp/perf-"+pid+".map", accept)
	var isDump bool
	if errors.Is(err, fs.ErrNotExist) {
		if dump := s.dump(); dump != "" {
			isDump = true
			file, err = objfile.OpenPlain(dir+"root", dump, accept)
		}
	}
	if err != nil {
		return chunk{}, err
	}
	defer file.Close()
	return from.readOn(file, &st, isDump)
}

func (c cursor) readOn(file *os.File, st *unix.Stat_t, isDump bool) (r chunk, err error) {
	modified, tail := time.Unix(st.Mtim.Unix()), make([]byte, len(c.tail))
	_, _ = file.ReadAt(tail, c.tailEnd-int64(len(tail))) // a failure shows as a difference
	rewritten := st.Size < c.size || st.Size == c.size && !modified.Equal(c.modified) || !bytes.Equal(tail, c.tail)
	r.cursor = c
	if st.Ino != c.inode || isDump != c.isDump || rewritten {
		r = chunk{cursor: cursor{inode: st.Ino, isDump: isDump}, restarted: true}
	}
	r.size, r.modified = st.Size, modified
	switch {
	case r.unreadable:
		return r, nil
	case isDump && st.Size > maxDump:
		r.unreadable, r.restarted, r.cut = true, true, true
		return r, nil
	case !isDump && st.Size-r.offset > maxRead:
		r.offset, r.restarted, r.cut = st.Size-maxRead, true, true
	}
	r.behind = st.Size-r.offset > maxRead
	r.data = make([]byte, min(max(st.Size-r.offset, 0), maxRead))
	if len(r.data) > 0 {
		var n int
		if n, err = file.ReadAt(r.data, r.offset); n > 0 {
			r.data, err = r.data[:n], nil
		}
	}
	return r, err
}
