//go:build linux && (amd64 || arm64)

package hotspot

import (
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

const frameType, stubFrameType = "jvm", "native"

// The marks that stand for Java frames.
const (
	// UnverifiedMark is for one that could not be read, or whose name may not have held at the sample.
	UnverifiedMark = "[jvm unverified]"
	// FrozenMark is for those of a virtual thread that are on the heap.
	FrozenMark = "[jvm frames on the heap]"
	// TruncatedMark is for those past the limit.
	TruncatedMark = "[jvm truncated]"
	// UnreadMark is for a VM whose frames are never read. The status page says why.
	UnreadMark = "[jvm not read]"
)

// young is the age up to which a VM's samples are read sooner. Nothing can be read of one that has ended, and many live no longer.
const young = uint64(3 * time.Second)

// maxFrames is the most Java frames in a stack, with those that are inlined.
const maxFrames = 1024

// Extend implements language.Instance. It puts each run of frames in the place of the one that the core has for it.
func (in *instance) Extend(s *language.Stack, _ language.Record) {
	r := in.owner
	r.begin(&s.Context)
	if in.lack == "" && s.Time-s.StartTime < young {
		s.HurryUntil = s.StartTime + young
	}
	if len(r.runs) == 0 {
		in.noteUnread(s)
		return
	}
	vm := r.vm
	n := namer{table: s.Table, vm: vm, time: s.Time}
	n.locked = vm.mu.TryLock()
	if !n.locked || n.needsCheck(r.frames) {
		n.unlock()
		in.refresh(&s.Context, checkKey{}, vm, nil)
		if s.Fetcher.Pending() {
			return
		}
		n.locked = vm.mu.TryLock()
	}
	defer n.unlock()

	runs := r.runs
	for i := range s.Native {
		if len(runs) == 0 || s.Native[i].SP != runs[0].sp || !vm.code.has(s.Native[i].Address) {
			continue
		}
		r.named = n.appendNames(r.named[:0], r.frames[runs[0].from:runs[0].to])
		last := len(r.named) - 1
		for _, frame := range r.named[:last] {
			s.Insert(i, frame)
		}
		*s.Frame(i), s.Native[i].Named, runs = r.named[last], true, runs[1:]
	}
	if n.marked {
		s.Drop(DropFrames, 1)
	}
	// The sooner a sample is read, the less has been freed.
	if n.unverified && n.locked && !vm.ended {
		s.HurryUntil = s.Time + young
	}
	s.Notes = append(s.Notes, in.note)
}

// noteUnread marks a stack that has generated code in it, if the VM has not been read.
func (in *instance) noteUnread(s *language.Stack) {
	unread := in.note.Lack != "" || in.code.end == 0 || s.Time < in.nextTry
	if !unread {
		s.Notes = append(s.Notes, in.note)
	}
	generated := func(native unwind.Native) bool {
		return in.code.has(native.Address) || unread && unwind.IsGenerated(s.Code[native.Code].Mapping.Source)
	}
	if !slices.ContainsFunc(s.Native, generated) {
		return
	}
	s.Insert(len(s.Native), s.Table.Mark(UnreadMark))
	s.Drop(DropFrames, 1)
	if unread {
		s.Notes = append(s.Notes, in.note)
	}
}

// namer turns one sample's frames into a table's.
type namer struct {
	table *unwind.Table
	vm    *vm
	time  uint64
	// locked is false if a read of the VM has hung, so that nothing can be verified.
	locked bool

	count              int
	marked, unverified bool
}

func (n *namer) unlock() {
	if n.locked {
		n.vm.mu.Unlock()
	}
}

func (n *namer) needsCheck(frames []frame) bool {
	return !n.vm.ended && (n.vm.checked < n.time || slices.ContainsFunc(frames, func(f frame) bool { return f.blob != nil && f.blob.checked < n.time }))
}

// appendNames appends at least one.
func (n *namer) appendNames(named []uint32, frames []frame) []uint32 {
	for i := range frames {
		if n.count >= maxFrames {
			return n.appendMark(named, TruncatedMark)
		}
		before := len(named)
		named = n.appendFrame(named, &frames[i])
		n.count += len(named) - before
	}
	if len(named) == 0 {
		return n.appendMark(named, UnverifiedMark)
	}
	return named
}

func (n *namer) appendFrame(named []uint32, f *frame) []uint32 {
	switch {
	case !n.locked || f.doubted || f.blob != nil && (f.blob.gone || !n.vm.vouchesFor(f.blob.checked, n.time)):
		return n.appendMark(named, UnverifiedMark)
	case f.entry && len(named) > 0: // it would tell nothing
		return named
	case f.blob != nil && f.blob.stub != nil:
		return append(named, n.table.Line(f.blob.stub, 0))
	case f.method != nil && n.vm.isProven(f.method, n.time) && n.vm.vouchesFor(n.vm.checked, n.time):
		return append(named, n.table.Line(f.method.Function, uint64(f.method.lineAt(f.bci))))
	case f.method != nil:
		return n.appendMark(named, UnverifiedMark)
	case f.mark != "":
		named = n.appendMark(named, f.mark)
	}
	for s, depth := f.scope, 0; s != nil; s, depth = s.caller, depth+1 {
		if depth == maxInlining {
			return n.appendMark(named, TruncatedMark)
		}
		// Code keeps its methods alive.
		if f.blob.since <= n.time || n.vm.mayHaveRun(s.method, n.time) {
			named = append(named, n.table.Line(s.method.Function, uint64(s.line)))
		} else {
			named = n.appendMark(named, UnverifiedMark)
		}
	}
	return named
}

// appendMark lets one mark stand for several frames in a row.
func (n *namer) appendMark(named []uint32, name string) []uint32 {
	n.marked, n.unverified = true, n.unverified || name == UnverifiedMark
	mark := n.table.Mark(name)
	if len(named) > 0 && named[len(named)-1] == mark {
		return named
	}
	return append(named, mark)
}
