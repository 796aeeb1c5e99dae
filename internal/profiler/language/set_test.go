//go:build linux && (amd64 || arm64)

package language

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// toy is a runtime in the file "toy", which puts the frame 99 beyond the native ones.
type toy struct{ asked int }

func (l *toy) Recognize(source objfile.Source, _ *objfile.File) (Program, error) {
	if l.asked++; source.Path == "toy" {
		return l, nil
	}
	return nil, nil
}
func (*toy) EndInterval() int                  { return 0 }
func (*toy) Read(s *Stack, _ *process.Mapping) { s.Insert(len(s.Native), 99) }

type mapped []*process.Mapping

func (m mapped) Snapshot(_, _ uint32) (process.Snapshot, error) {
	return process.Snapshot{Mappings: m}, nil
}
func (mapped) Exists(uint32) bool { return true }

func TestARuntimeReadsEachOfItsStacksOnce(t *testing.T) {
	var mappings mapped
	for i := range uint64(1000) {
		mappings = append(mappings, &process.Mapping{Start: i, End: i + 1})
	}
	other, own, l := mappings[500], mappings[990], &toy{}
	own.Source.Path = "toy"
	set, p := NewSet([]Language{l}, nil, nil), process.NewTable(mappings, 1<<20).Sampled(1, 1, process.Image{}, 1)
	extend := func(end unwind.End, through ...*process.Mapping) []uint32 {
		walked := &unwind.Stack{End: end, Process: p}
		for i, m := range through {
			walked.Frames, walked.Native, walked.Code = append(walked.Frames, uint32(i)), append(walked.Native, unwind.Native{Code: i}), append(walked.Code, unwind.Code{Mapping: m})
		}
		return set.Extend(&bpf.Sample{Extras: bpf.Extras{Python: make([]bpf.PythonFrame, 1)}}, walked, nil).Frames
	}
	assert.Equal(t, []uint32{0, 1, 2, 99}, extend(unwind.Complete, own, other, own))
	assert.Equal(t, []uint32{0}, extend(unwind.Complete, other))
	assert.Equal(t, []uint32{0, 99}, extend(unwind.Incomplete, other), "the native stack broke off first")
	assert.Empty(t, extend(unwind.Incomplete), "with no native frame there is nothing to go by")
	assert.Equal(t, 2, l.asked)
}
