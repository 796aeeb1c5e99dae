//go:build linux && (amd64 || arm64)

package language

import (
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// Stack is a walked sample, which runtimes add to.
type Stack struct {
	*unwind.Stack
	Sample *bpf.Sample
	Table  *aggregate.Table
	Labels *aggregate.Labels
	Notes  []Note
	// Dropped covers the whole interval.
	Dropped map[Drop]uint64

	insertions []insertion
	merged     []uint32
}

type insertion struct {
	native int
	frame  uint32
}

// Insert puts a frame on the callee's side of a native one, or with len(Native) beyond them all.
// Callees must come before their callers.
func (s *Stack) Insert(native int, frame uint32) {
	s.insertions = append(s.insertions, insertion{native, frame})
}

// Frame is the place in Frames of a native one.
func (s *Stack) Frame(native int) *uint32 { return &s.Frames[s.FirstUser+native] }

// Mark returns a frame that only has a name.
func (s *Stack) Mark(name string) uint32 {
	module := s.Table.Modules.Index(aggregate.Module{Kind: aggregate.UserOther, Name: name})
	return s.Table.Frames.Index(aggregate.Frame{Module: uint64(module)})
}

// Merge puts what was inserted into Frames, after which Native no longer describes them.
func (s *Stack) Merge() {
	if len(s.insertions) == 0 {
		return
	}
	slices.SortStableFunc(s.insertions, func(a, b insertion) int { return a.native - b.native })
	merged, next := s.merged[:0], 0
	for _, in := range s.insertions {
		merged = append(append(merged, s.Frames[next:s.FirstUser+in.native]...), in.frame)
		next = s.FirstUser + in.native
	}
	s.Frames, s.merged, s.insertions = append(merged, s.Frames[next:]...), s.Frames, s.insertions[:0]
}
