//go:build linux && (amd64 || arm64)

package unwind

import (
	"slices"
	"unsafe"

	"github.com/otelcol-perf/otelcol-perf/internal/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/process"
)

type entered struct {
	module  uint32
	mapping *process.Mapping
}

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
	// mapping is nil for code that is known by its kind and name alone.
	mapping *process.Mapping
	kind    aggregate.ModuleKind
	name    string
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
			kept := keptModule{kind: module.Kind, name: module.Name}
			if e := slices.IndexFunc(w.entered, func(e entered) bool { return uint64(e.module) == frame.Module }); e >= 0 {
				kept.mapping = w.entered[e].mapping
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
			inTable = append(inTable, w.table.Modules.Index(aggregate.Module{Kind: m.kind, Name: m.name}))
		}
	}
	w.stack.Frames = w.stack.Frames[:0]
	for _, frame := range k.frames {
		w.add(uint64(inTable[frame.Module]), frame.Address)
	}
	return w.stack.Frames
}
