//go:build linux && (amd64 || arm64)

package unwind

import (
	"errors"
	"math"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// maxKnownMappings bounds the memo of which module each mapping is.
	maxKnownMappings = 4096
	maxOpenedAhead   = 64
)

// module is a mapping as the current table knows it.
type module struct {
	index uint32
	// hasOffsets is false for code with no file, which is one frame wherever it is.
	hasOffsets bool
	// file is nil if there is none, or it could not be opened.
	file *objfile.File
}

func (w *Walker) moduleOf(m *process.Mapping, s *bpf.Sample, p *process.Process) module {
	if known, ok := w.known[m]; ok {
		return known
	}
	found := aggregate.Module{Kind: aggregate.UserFile, Name: m.Source.Path}
	var err error
	switch {
	case m.Source.Inode != 0:
		found.File, err = w.open(m, s, p)
	case m.Source.Path != vdso:
		found = aggregate.Module{Kind: aggregate.UserOther, Name: Anonymous}
	case m.Start > math.MaxUint32: // a 32-bit process has a vDSO of its own kind
		found.File, err = objfile.VDSO()
	}
	index := w.table.Modules.Index(found)
	if err != nil {
		w.table.Unopened[index] = err
	}
	if len(w.known) >= maxKnownMappings {
		clear(w.known)
	}
	known := module{index: index, hasOffsets: found.Kind == aggregate.UserFile, file: found.File}
	if !errors.Is(err, guard.ErrStuck) { // that may pass, and the guard makes asking again cheap
		w.known[m] = known
	}
	return known
}

// openAhead holds a young process's files while they can still be reached.
func (w *Walker) openAhead(s *bpf.Sample, p *process.Process) {
	mappings := p.Mappings()
	for i, m := range mappings[:min(len(mappings), maxOpenedAhead)] {
		if m.Source.Inode != 0 && (i == 0 || m.Source != mappings[i-1].Source) {
			_, _ = w.open(m, s, p) // a failure matters only once a sample is in the file
		}
	}
}

func (w *Walker) open(m *process.Mapping, s *bpf.Sample, p *process.Process) (*objfile.File, error) {
	return w.files.Open(objfile.Mapped{
		Source: m.Source, Start: m.Start, End: m.End, Time: m.Time, Scope: s.PolicyKey, Owner: p,
		PIDs: [5]uint32{s.TID, s.PID, p.Ancestors[0], p.Ancestors[1], p.Ancestors[2]},
	})
}
