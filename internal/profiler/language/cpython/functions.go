//go:build linux && (amd64 || arm64)

package cpython

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
)

const (
	// A tenant's functions may take one part in this many of the cache.
	cacheShare = 16
	// maxAge is how long a generation stays the young one.
	maxAge = uint64(5 * time.Minute)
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

// functions has one tenant's, by fingerprint. So forked workers share names, and no tenant can plant one for another.
// They are in two generations. What is not used while it is in the old one goes with it.
type functions struct {
	young, old           map[uint64]*function
	youngBytes, oldBytes int
	limit                int
	// born is when the young generation was, on the clock of samples.
	born uint64
}

// Bytes implements cache.Sized.
func (c *functions) Bytes() int { return 256 + c.youngBytes + c.oldBytes }

func (c *functions) get(fingerprint, now uint64) *function {
	f := c.young[fingerprint]
	if f == nil && c.old[fingerprint] != nil {
		f = c.old[fingerprint]
		c.put(fingerprint, f, now)
	}
	return f
}

func (c *functions) put(fingerprint uint64, f *function, now uint64) {
	if c.young == nil || c.youngBytes+f.bytes() > c.limit/2 || now > c.born+maxAge {
		c.old, c.oldBytes = c.young, c.youngBytes
		c.young, c.youngBytes, c.born = map[uint64]*function{}, 0, now
	}
	c.young[fingerprint] = f
	c.youngBytes += f.bytes()
}

// lookUp names the frames up to the first that cannot be named. An entry frame's is nil. The result is valid until the next call.
func (r *placer) lookUp(frames []kernelFrame) []*function {
	if len(frames) == 0 {
		return nil
	}
	s, shared := r.stack, r.owner.host.Cache
	key := cache.Key{Part: cache.Languages, Kind: "Python functions", Owner: s.Tenant()}
	known, _ := shared.Get(s.Tenant(), key).(*functions)
	if known == nil {
		known = &functions{limit: shared.Limit() / cacheShare}
	}
	before := known.Bytes()
	r.owner.found = r.appendFunctions(r.owner.found[:0], frames, known)
	if known.Bytes() != before {
		shared.Put(s.Tenant(), key, known)
	}
	return r.owner.found
}

func (r *placer) appendFunctions(found []*function, frames []kernelFrame, known *functions) []*function {
	now, tried := r.stack.Time, false
	var fresh map[uint64]*function
	for i := range frames {
		frame := &frames[i]
		if r.layout.isEntry(frame) {
			found = append(found, nil)
			continue
		}
		f := known.get(frame.Fingerprint, now)
		if f == nil && !tried {
			fresh, tried = r.read(frames[i:], known), true
		}
		if f == nil && fresh[frame.Fingerprint] != nil {
			f = fresh[frame.Fingerprint]
			known.put(frame.Fingerprint, f, now)
		}
		if f == nil || !r.layout.isInside(frame) {
			break
		}
		found = append(found, f)
	}
	return found
}

type namesKey struct{}

// read returns those of the frames' unknown functions that are still as the kernel saw them, by fingerprint.
func (r *placer) read(frames []kernelFrame, known *functions) map[uint64]*function {
	// A frame with no fingerprint is read too, which brings in for later samples any page that the kernel found swapped out.
	wanted := slices.DeleteFunc(slices.Clone(frames), func(f kernelFrame) bool {
		return r.layout.isEntry(&f) || known.young[f.Fingerprint] != nil || known.old[f.Fingerprint] != nil
	})
	in := r.instance
	found, err := language.Read(&r.stack.Context, namesKey{}, func(memory language.Memory) (map[uint64]*function, error) {
		h := &heap{layout: &in.layout, read: memory, codeType: in.codeType + in.bias, functionType: in.functionType + in.bias, budget: sampleBudget}
		found := map[uint64]*function{}
		for i := range wanted {
			frame := &wanted[i]
			if found[frame.Fingerprint] == nil {
				found[frame.Fingerprint] = h.function(frame)
			}
			if found[frame.Fingerprint] == nil {
				break
			}
		}
		return found, h.denied
	})
	r.denied = errors.Is(err, unix.EPERM)
	return found
}
