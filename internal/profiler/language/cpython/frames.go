//go:build linux && (amd64 || arm64)

package cpython

import (
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
)

// The marks that end the Python frames of a stack early.
const (
	IncompleteMark = "[python incomplete]"
	TruncatedMark  = "[python truncated]"
)

// prologue is the part of the eval function in which it may have linked a frame that it has yet to fill in.
const prologue = 160

// reading is one stack being given its Python frames.
type reading struct {
	*interpreter
	stack *language.Stack
	// bias is added to the file's addresses to give the process's.
	bias uint64
	// scans is what is left of scanBudget.
	scans  int
	denied bool
}

// Read implements language.Program.
func (in *interpreter) Read(s *language.Stack, m *process.Mapping) {
	if s.Notes = append(s.Notes, in.note); in.note.Lack != "" {
		return
	}
	r := reading{interpreter: in, stack: s, bias: m.Start - m.Offset + in.code.Offset - in.code.Address, scans: scanBudget}
	wanted := in.kernel
	wanted.Interpreters, wanted.CodeType = in.layout.at(runtimeInterpreters, in.runtime+r.bias), in.codeType+r.bias
	if s.Hints.Python = wanted; s.Sample.Hints.Python != wanted {
		return
	}
	frames, mark := r.soundFrames()
	functions := in.language.functions.lookUp(&r, frames)
	if len(functions) < len(frames) {
		mark = IncompleteMark
	}
	var last int
	if in.layout[minorVersion] < 11 {
		last = r.placeByCount(frames, functions)
	} else {
		last = r.placeByAddress(frames, functions)
	}
	if r.denied {
		s.Notes[len(s.Notes)-1].Lack = "the agent may not read its memory, and needs CAP_SYS_PTRACE"
	}
	// With an eval frame that calls another there must be a Python frame, so the thread's state was not found.
	if len(frames) == 0 && mark == "" {
		if evals := r.evalFrames(make([]int, 0, 8), 0); len(evals) > 1 {
			last, mark = evals[0], IncompleteMark
		}
	}
	if mark != "" {
		s.Insert(last, s.Mark(mark))
		s.Dropped[language.DropPythonFrames]++
	}
}

// soundFrames ends a chain that goes round in a circle before its first repeat.
func (r *reading) soundFrames() (frames []bpf.PythonFrame, mark string) {
	frames = r.stack.Sample.Python
	if r.stack.Sample.Missing == 0 {
		return frames, ""
	}
	seen := make(map[uint64]bool, len(frames))
	for i, f := range frames {
		if seen[f.Address] {
			return frames[:i], IncompleteMark
		}
		seen[f.Address] = true
	}
	if len(frames) < bpf.MaxPythonFrames {
		return frames, IncompleteMark
	}
	return frames, TruncatedMark
}

// isEntry is true of a frame that is no function's, and stands for a call from C.
func (l *layout) isEntry(f *bpf.PythonFrame) bool {
	return l[leastEntryOwner] != 0 && uint16(uint8(f.Detail)) >= l[leastEntryOwner]
}

// placeByAddress serves versions in which one native frame runs a run of Python frames, and
// has on its own stack a structure that says so. It returns where the last one went.
func (r *reading) placeByAddress(frames []bpf.PythonFrame, functions []*function) (native int) {
	cframe, first := r.stack.Sample.CFrame, 0
	for i := range frames {
		var onStack uint64
		switch {
		case r.layout.isEntry(&frames[i]):
			onStack = frames[i].Address
		case r.layout[minorVersion] == 11 && uint8(frames[i].Detail) != 0:
			onStack = cframe
			cframe, _ = r.stack.Sample.Load(r.layout.at(cframePrevious, cframe))
		default:
			continue
		}
		if first > len(functions) {
			return native
		}
		native = r.holderOf(onStack, native)
		if starting := native == 0 && r.stack.Native[0].Address-r.bias-r.eval.Address < prologue; !starting {
			r.insert(native, frames, functions, first, i+1)
		}
		first = i + 1
	}
	// The rest was cut off from its entry, so the next eval frame is the best guess.
	if first < len(frames) && first <= len(functions) {
		for native += min(first, 1); native < len(r.stack.Native) && !r.isEval(native); {
			native++
		}
		native = min(native, len(r.stack.Native))
		r.insert(native, frames, functions, first, len(frames))
	}
	return native
}

// holderOf finds the native frame that an address on the stack is in, or else the place beyond them all.
func (r *reading) holderOf(address uint64, from int) int {
	natives := r.stack.Native
	for i := from; i+1 < len(natives); i++ {
		if natives[i].SP <= address && address < natives[i+1].SP {
			return i
		}
	}
	return len(natives)
}

// placeByCount serves versions in which each Python frame has an eval frame.
func (r *reading) placeByCount(frames []bpf.PythonFrame, functions []*function) (native int) {
	evals := r.evalFrames(make([]int, 0, 64), 0)
	if natives := r.stack.Native; len(evals) < len(frames) && len(evals) > 0 && evals[0]+1 < len(natives) {
		evals = r.evalFrames(evals[:0], natives[evals[0]+1].SP-natives[evals[0]].SP)
	}
	// The innermost eval frame may be starting or ending, and so be without its Python frame.
	if r.stack.End == unwind.Complete && r.stack.Sample.Missing == 0 && len(evals) == len(frames)+1 {
		evals = evals[1:]
	}
	for i := range min(len(frames), len(functions)+1) {
		if i < len(evals) {
			native = evals[i]
		} else if r.stack.End != unwind.Complete {
			native = len(r.stack.Native)
		}
		r.insert(native, frames, functions, i, i+1)
	}
	return native
}

// evalFrames can also take the interpreter's frames of one size. That finds the cold part of the eval function, which has no symbol once stripped.
func (r *reading) evalFrames(evals []int, size uint64) []int {
	natives := r.stack.Native
	for i, n := range natives {
		if r.isEval(i) || size != 0 && i+1 < len(natives) && natives[i+1].SP-n.SP == size && n.Address-r.bias-r.code.Address < r.code.Size {
			evals = append(evals, i)
		}
	}
	return evals
}

func (r *reading) isEval(native int) bool {
	return r.stack.Native[native].Address-r.bias-r.eval.Address < r.eval.Size
}

// insert adds those of the frames from first up to end that have been named.
func (r *reading) insert(native int, frames []bpf.PythonFrame, functions []*function, first, end int) {
	s := r.stack
	for i := first; i < min(end, len(functions)); i++ {
		if f := functions[i]; f != nil && !f.hidden {
			s.Insert(native, s.Table.Line(f.Function, r.layout.line(f, &frames[i], &r.scans)))
		}
	}
	// The line says where it is. The eval frame's own address would only multiply the stacks, and show inlined calls above their Python callers.
	if native < len(s.Native) && r.isEval(native) {
		module := s.Table.Frames.Items[*s.Frame(native)].Module
		*s.Frame(native) = s.Table.Frames.Index(aggregate.Frame{Module: module, Address: r.eval.Address - r.code.Address + r.code.Offset})
	}
}
