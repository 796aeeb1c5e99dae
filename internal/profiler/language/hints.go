//go:build linux && (amd64 || arm64)

package language

import (
	"slices"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// longLived is the age from which a process's libraries are worth not searching for at each sample.
const longLived = uint64(2 * time.Second)

// updateHints tells the kernel what the sample in hand shows that it did not know. It may leave a read pending.
func (set *Set) updateHints() {
	s := set.stack.Input
	if s.ProgramKey == 0 {
		return
	}
	var instances []*instance
	if set.attached != nil {
		instances = set.attached.instances
	}
	missing, searched := false, false
	for _, in := range instances {
		record, copied := in.record(s.Sample)
		if !copied && in.object != nil && in.failure == nil {
			_, in.failure = set.hints.addRuntime(in.object) // the kernel may have refused it since
			missing = missing || in.failure == nil
		}
		searched = searched || copied && record.Anchor == bpf.InLibrary && s.Time-s.StartTime > longLived
	}
	// A runtime that the kernel did not know of may be what finds the stack's top.
	deep := s.DeepStacks || set.stack.Deep && !missing
	if missing {
		set.hintProgram(instances)
	}
	if missing || searched || deep != s.DeepStacks {
		set.hints.setProcess(s, bpf.Hints{DeepStacks: deep, Bindings: bindingsOf(instances, exactly)})
	}
}

// hintProgram has the kernel know the next process of the same executable from its first sample.
func (set *Set) hintProgram(instances []*instance) {
	s := set.stack.Input
	executable := s.View.Find(s.StartCode)
	if executable == nil || executable.Source.Inode == 0 {
		return
	}
	file, err := set.walker.Open(s, executable)
	if err != nil {
		return
	}
	debugSlot := set.recognizer.of(s.Fetcher, unwind.Code{Mapping: executable, File: file}).debugSlot
	bias, _ := file.Bias(executable.Start, executable.End, executable.Offset)
	bindings := bindingsOf(instances, func(in *instance) (bpf.Binding, bool) {
		if in.file == file.ID {
			return bpf.Binding{Anchor: bpf.InExecutable, Address: in.bias - s.StartCode}, true
		}
		return bpf.Binding{Anchor: bpf.InLibrary, Address: bias + debugSlot - s.StartCode, Dynamic: in.dynamic}, debugSlot != 0 && in.dynamic != 0
	})
	if len(bindings) > 0 && !s.Fetcher.Pending() {
		set.hints.setProgram(s, bpf.Hints{Bindings: bindings})
	}
}

func exactly(in *instance) (bpf.Binding, bool) {
	return bpf.Binding{Anchor: bpf.AtAddress, Address: in.bias}, true
}

// bindingsOf returns them in the order of the runtimes' numbers, for those instances that locate can place.
func bindingsOf(instances []*instance, locate func(*instance) (bpf.Binding, bool)) (bindings []bpf.Binding) {
	for _, in := range instances {
		if b, ok := locate(in); ok && in.object != nil && in.failure == nil {
			b.Runtime, b.Settings = in.number, in.settings
			bindings = append(bindings, b)
		}
	}
	slices.SortFunc(bindings, func(a, b bpf.Binding) int { return a.Runtime - b.Runtime })
	return bindings
}
