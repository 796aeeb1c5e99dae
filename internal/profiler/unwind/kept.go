//go:build linux && (amd64 || arm64)

package unwind

import (
	"slices"
	"unsafe"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
)

// Kept is a stack that outlives its table. It holds no file: those are reached
// again through their mappings, as a new sample's would be.
type Kept struct {
	// The frames' modules are indices into modules.
	frames  []aggregate.Frame
	modules []keptModule

	process   *process.Process
	pid, tid  uint32
	policyKey uint64
}

type keptModule struct {
	// mapping is nil for code that is in no file.
	mapping *process.Mapping
	module  aggregate.Module
}

// Bytes is the memory that it holds.
func (k *Kept) Bytes() int {
	return cap(k.frames)*int(unsafe.Sizeof(aggregate.Frame{})) + cap(k.modules)*int(unsafe.Sizeof(keptModule{}))
}

// Keep returns the stack of the last Walk, which was of this sample.
func (w *Walker) Keep(s *bpf.Sample) Kept {
	k := Kept{frames: make([]aggregate.Frame, len(w.stack.Frames)), process: w.stack.Process, pid: s.PID, tid: s.TID, policyKey: s.PolicyKey}
	var inTable []uint64
	for i, index := range w.stack.Frames {
		frame := w.table.Frames.Items[index]
		own := slices.Index(inTable, frame.Module)
		if own < 0 {
			module := w.table.Modules.Items[frame.Module]
			kept := keptModule{module: aggregate.Module{Kind: module.Kind, Name: module.Name, Function: module.Function}}
			if e := slices.IndexFunc(w.stack.Code, func(c Code) bool { return uint64(c.module) == frame.Module }); e >= 0 {
				kept.mapping = w.stack.Code[e].Mapping
			}
			own, inTable, k.modules = len(inTable), append(inTable, frame.Module), append(k.modules, kept)
		}
		k.frames[i] = aggregate.Frame{Module: uint64(own), Address: frame.Address}
	}
	return k
}

// Restore adds a kept stack's frames to the current table. They are valid until the next Walk or Restore.
func (w *Walker) Restore(k *Kept) []uint32 {
	sample := bpf.Sample{PID: k.pid, TID: k.tid, PolicyKey: k.policyKey}
	inTable := make([]uint32, 0, 16)
	for _, m := range k.modules {
		if m.mapping != nil {
			inTable = append(inTable, w.moduleOf(m.mapping, &sample, k.process).index)
		} else {
			inTable = append(inTable, w.table.Modules.Index(m.module))
		}
	}
	w.stack.Frames = w.stack.Frames[:0]
	for _, frame := range k.frames {
		w.add(uint64(inTable[frame.Module]), frame.Address)
	}
	return w.stack.Frames
}
