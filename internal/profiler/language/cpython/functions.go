//go:build linux && (amd64 || arm64)

package cpython

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// readTimeout bounds the reading of one sample's names. A page of the process may be on a mount that hangs.
	readTimeout = 250 * time.Millisecond
	// maxAge is how long a generation of the cache stays the young one.
	maxAge = 5 * time.Minute
)

// function is what was read of one code object.
type function struct {
	// Function is apart, since tables hold it after the cache has let go of the lines.
	*aggregate.Function
	lines []byte
	// lastLine is the line of lastOffset, or zero.
	lastOffset int64
	lastLine   uint64
	// hidden is set for the interpreter's own trampolines, which tracebacks leave out too.
	hidden bool
}

func (f *function) bytes() int { return f.Bytes() + len(f.lines) + 96 }

// key has the cgroup, so that forked workers share names and no tenant can plant one for another.
type key struct{ cgroup, fingerprint uint64 }

// functions caches names in two generations. What is not used while it is in the old one goes with it.
type functions struct {
	young, old           map[key]*function
	youngBytes, oldBytes int
	limit                int
	born                 time.Time

	guard guard.Guard
	// open gives the way to a thread's memory.
	open  func(tid, pid uint32) readMemory
	found []*function
}

func newFunctions(limit int) functions {
	return functions{young: map[key]*function{}, limit: limit, born: time.Now(), guard: guard.Guard{Patience: readTimeout}, open: openProcess}
}

func (c *functions) get(k key) *function {
	f := c.young[k]
	if f == nil {
		if f = c.old[k]; f != nil {
			c.put(k, f)
		}
	}
	return f
}

func (c *functions) put(k key, f *function) {
	if c.youngBytes+f.bytes() > c.limit/2 {
		c.turnOver()
	}
	c.young[k], c.youngBytes = f, c.youngBytes+f.bytes()
}

func (c *functions) turnOver() {
	c.old, c.oldBytes = c.young, c.youngBytes
	c.young, c.youngBytes, c.born = map[key]*function{}, 0, time.Now()
}

func (c *functions) age() (bytes int) {
	if time.Since(c.born) > maxAge {
		c.turnOver()
	}
	return c.youngBytes + c.oldBytes
}

// lookUp names the frames up to the first that cannot be named. An entry frame's is nil. The result is valid until the next call.
func (c *functions) lookUp(r *reading, frames []bpf.PythonFrame) []*function {
	c.found = c.found[:0]
	cgroup, tried := r.stack.Sample.PolicyKey, false
	var fresh map[uint64]*function
	for i := range frames {
		frame := &frames[i]
		if r.layout.isEntry(frame) {
			c.found = append(c.found, nil)
			continue
		}
		f := c.get(key{cgroup, frame.Fingerprint})
		if f == nil {
			if !tried {
				fresh, tried = c.read(r, frames[i:]), true
			}
			if f = fresh[frame.Fingerprint]; f != nil {
				c.put(key{cgroup, frame.Fingerprint}, f)
			}
		}
		if f == nil || !r.layout.isInside(frame) {
			break
		}
		c.found = append(c.found, f)
	}
	return c.found
}

// read returns those of the frames' unknown functions that are still as the kernel saw them, by fingerprint.
func (c *functions) read(r *reading, frames []bpf.PythonFrame) map[uint64]*function {
	s := r.stack.Sample
	// A call that is given up on goes on, and so must share nothing. A frame with no fingerprint is read too,
	// which brings in for later samples any page that the kernel found swapped out.
	wanted := slices.DeleteFunc(slices.Clone(frames), func(f bpf.PythonFrame) bool {
		return r.layout.isEntry(&f) || c.young[key{s.PolicyKey, f.Fingerprint}] != nil || c.old[key{s.PolicyKey, f.Fingerprint}] != nil
	})
	h := &heap{layout: &r.layout, read: c.open(s.TID, s.PID), codeType: r.codeType + r.bias, functionType: r.functionType + r.bias, budget: sampleBudget}
	found, err := guard.Call(&c.guard, guard.Resource{Group: s.PolicyKey, Item: s.ProcessKey}, readTimeout, func() (map[uint64]*function, error) {
		found := map[uint64]*function{}
		for i := range wanted {
			if frame := &wanted[i]; found[frame.Fingerprint] == nil {
				if found[frame.Fingerprint] = h.function(frame); found[frame.Fingerprint] == nil {
					break
				}
			}
		}
		return found, h.denied
	}, nil)
	r.denied = errors.Is(err, unix.EPERM)
	return found
}
